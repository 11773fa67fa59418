"""Finding a machine's GPUs. The device files and NVML are stand-ins."""

import subprocess

import pytest

from batchyard.cli.site.hardware import complete, measured
from batchyard.cli.this_machine import describe_this_machine
from batchyard.containers.gpus import shortage
from batchyard.containers.sampling import nvml
from batchyard.model.manifest import NodeSet
from batchyard.model.manifest_reader import read_manifest
from tests.harness import eventually

NVML = """
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetMinorNumber(long handle, unsigned *minor) { *minor = 2 - handle; return 0; }
int nvmlDeviceGetName(long handle, char *name, unsigned size) {
    strncpy(name, handle == 1 ? "NVIDIA A100-SXM4-80GB" : "Tesla T4", size); return 0;
}
"""


@pytest.mark.rig
def test_up_takes_each_gpus_type_from_nvml(tmp_path, monkeypatch):
    monkeypatch.setattr(nvml, "LIBRARY", str(tmp_path / "nvml.so"))
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", nvml.LIBRARY], input=NVML, text=True, check=True
    )
    for name in "nvidia0", "nvidia1":
        (tmp_path / name).touch()
    (node,) = read_manifest(describe_this_machine(tmp_path)).spec.node_sets
    assert node.gpu_types == ("tesla_t4", "nvidia_a100-sxm4-80gb")


@pytest.mark.parametrize(("stated", "types"), [("", ("tesla_t4", "nvidia_l4")), (", gpuType: t", ("t", "t"))])
def test_the_roles_take_types_from_nvidia_smi_unless_they_are_stated(stated, types):
    gpu = "<gpu><product_name>{}</product_name>\n<uuid>x</uuid><minor_number>{}</minor_number></gpu>"
    report = gpu.format("NVIDIA L4", 1) + gpu.format("Tesla T4", 0)
    written = (
        "{apiVersion: batchyard.dev/v1alpha1, kind: BatchCluster, metadata: {name: c}, spec: {"
        f"nodeSets: [{{name: n, replicas: 1, sockets: 2{stated}}}],"
        " partitions: [{name: p, nodeSets: [n]}]}}"
    ).encode()
    deployed = complete(written, {"n1": measured(4, 8192, 0, ["/dev/nvidia1", "/dev/nvidia0"], report)}, b"")
    assert read_manifest(deployed.encode()).spec.node_sets[0].gpu_types == types
    for found in {}, {"n1": measured(4, 8192, 0, ["/dev/nvidia0", "/dev/nvidia1"])}:
        assert complete(written, found, deployed.encode()) == deployed


def test_gpus_are_counted_whatever_their_numbers(tmp_path):
    node_set = NodeSet("n", 1, "1Gi", gpus=2)
    (tmp_path / "nvidia5").touch()
    assert shortage(node_set, tmp_path).endswith("(1 < 2)")
    (tmp_path / "nvidia7").touch()
    assert shortage(node_set, tmp_path) == ""


def test_a_job_waits_for_a_nodes_missing_gpu(make_cluster, tmp_path):
    files = [str(tmp_path / "gpu")]
    node_set = {"name": "n", "replicas": 1, "cpus": 1, "memory": "1Gi", "gpus": 1, "gpuDevices": files}
    cluster = make_cluster(nodeSets=[node_set], containers={"plugin": "process"}, timeouts={"message": 2})
    job = cluster.submit("--gpus=1", "--wrap", "echo $CUDA_VISIBLE_DEVICES")
    assert cluster.sh("sinfo -ho %T/%E") == "drained/gres/gpu count reported lower than configured (0 < 1)"
    (tmp_path / "gpu").touch()
    eventually(lambda: not cluster.sh("squeue -h"))
    assert cluster.output(job) == "0\n"
