import pytest

from batchyard.model.batchjob import BatchJobSpec, JobResources
from batchyard.model.errors import RequestError
from batchyard_operator.jobs.reading import _options


def options(**resources):
    return list(_options(BatchJobSpec("lab", resources=JobResources(**resources))))


def test_a_gpu_type_goes_with_each_count():
    given = options(gpus=4, gpus_per_node=2, gpu_type="a100", gres="fpga", constraint="ib", switches="1@5")
    assert given == [
        "--gres=fpga", "--gpus=a100:4", "--gpus-per-node=a100:2", "--constraint=ib", "--switches=1@5",
    ]  # fmt: skip
    with pytest.raises(RequestError, match="`gpuType` needs"):
        options(gpu_type="a100")
