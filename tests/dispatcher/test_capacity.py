"""What the rollup is told that the cluster has, and that its jobs hold."""

import pytest

from batchyard.model.errors import RequestError
from batchyard.store.database import transaction
from batchyard.store.usage import own
from tests.dispatcher.policy_world import ANA, set_qos, used
from tests.dispatcher.world import manifest

NODE_SETS = [
    {
        "name": "g",
        "replicas": 1,
        "cpus": 8,
        "memory": "16Gi",
        "gpus": 2,
        "gpuType": "A100",
        "gres": {"nic": 3},
    },
    {"name": "n", "replicas": 1, "cpus": 8, "memory": "16Gi"},
]


def site(gpu_weight=10, licenses=5):
    weights = {"cpu": 1, "gres/gpu:A100": gpu_weight} | ({"license/Ansys": 100} if licenses else {})
    return {
        "nodeSets": NODE_SETS,
        "licenses": {"Ansys": licenses} if licenses else {},
        "partitions": [
            {"name": "gpu", "nodeSets": ["g"], "default": True, "billingWeights": weights},
            {"name": "cheap", "nodeSets": ["g"], "billingWeights": {"cpu": 0.5}},
            {"name": "all", "nodeSets": ["g", "n"]},
        ],
    }


def seconds_ahead(world):
    """Each TRES's capacity and allocation, over the next hundred seconds."""
    world.commit()
    now = int(world.now)
    with transaction(world.engine) as store:
        before, after = (own.charges(store, "UTC", [0, 2**40], now + 100 * n)[0].cluster for n in (1, 2))
    return {
        name: ((use.reported - before[name].reported) // 100, (use.allocated - before[name].allocated) // 100)
        for name, use in after.items()
    }


def test_capacity_is_in_the_units_that_jobs_are_charged_in(make_world):
    world = make_world(**site())
    world.submit(ANA, gpus_per_node=1, licenses="Ansys:2")
    found = seconds_ahead(world)
    assert (found["license/ansys"], found["gres/gpu:a100"], found["gres/nic"]) == ((5, 2), (2, 1), (3, 0))
    assert found["billing"][0] == (8 + 2 * 10) + 8
    world.now += 10
    assert used(world, ANA) == pytest.approx(10 * (1 + 10 + 200), abs=1)


def test_it_follows_a_manifest_that_changed_while_the_dispatcher_was_away(make_world):
    world = make_world(**site())
    world.now += 10
    world.manifest = manifest(**site(gpu_weight=1, licenses=0))
    world.restart()
    found = seconds_ahead(world)
    assert (found["billing"], found["license/ansys"]) == ((10 + 8, 0), (0, 0))


def test_a_limit_binds_a_type_that_has_capitals_and_a_misspelt_one_is_refused(make_world):
    world = make_world(**site())
    set_qos(world, "normal", grp_tres={"gres/gpu:a100": 1})
    ids = [world.submit(gpus_per_node=1) for _ in range(2)]
    assert [world.shown(id) for id in ids] == ["RUNNING", "QOSGrpGRES"]
    with pytest.raises(
        RequestError, match="has no gres/gpu:a10, only gres/gpu, gres/gpu:a100, gres/nic, lic"
    ):
        set_qos(world, "normal", grp_tres={"gres/gpu:a10": 1})
