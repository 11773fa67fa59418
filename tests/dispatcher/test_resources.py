"""Weights, switches, generic resources and missing GPUs, through the core."""

import logging
import random
from contextlib import suppress

import pytest
from msgspec.structs import asdict

from batchyard.dispatcher.core import network
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.manifest_reader import ManifestError
from batchyard.model.topology import Topology
from batchyard.transport import orders, requests
from tests.dispatcher.world import ROOT, manifest
from tests.plugins.sched.test_placement_property import random_request


def switches(**below):
    key = {True: "nodes", False: "switches"}
    return {"switches": [{"name": name, key[names[0] == "n"]: names} for name, names in below.items()]}


def node_sets(**fields):
    return [{"name": "n", "replicas": 2, "cpus": 8, "memory": "16000Mi"} | fields]


TWO_LEAVES = switches(top="a,b", a="n[1-3]", b="n[4-5]")


def test_a_job_takes_the_tightest_leaf_that_holds_it(make_world):
    world = make_world(nodes=5, topology=TWO_LEAVES)
    jobs = [world.submit(min_nodes=count, exclusive=True) for count in (2, 3)]
    assert [world.job(id).nodes for id in jobs] == [["n4", "n5"], ["n1", "n2", "n3"]]


def test_a_job_waits_for_its_switches_no_longer_than_the_site_allows(make_world):
    world = make_world(nodes=5, topology=TWO_LEAVES | {"maxSwitchWait": 100})
    world.submit(required_nodes=("n1", "n2", "n4"), exclusive=True)
    job = world.submit(min_nodes=2, switches=1, switch_wait=5000)
    world.wait(90)
    assert world.shown(job) == "Resources"
    world.restart()
    world.link_all()
    world.wait(20)
    assert world.job(job).nodes == ["n3", "n5"]


def test_no_job_spans_two_roots_and_unnamed_nodes_are_a_leaf_of_their_own(make_world):
    world = make_world(nodes=7, topology=switches(a="n[1-2]", b="n[3-4],n99"))
    assert world.job(world.submit(min_nodes=3)).nodes == ["n5", "n6", "n7"]
    assert world.job(world.submit(min_nodes=2, max_nodes=7)).nodes == ["n5", "n6", "n7"]
    with pytest.raises(RequestError, match="no set of nodes"):
        world.submit(min_nodes=4)


def test_a_node_under_two_leaves_serves_either_and_counts_once(make_world):
    world = make_world(nodes=5, topology=switches(a="n[1-3]", b="n[3-5]", top="a,b"))
    assert world.job(world.submit(min_nodes=3, excluded_nodes=("n1",), switches=1)).nodes == [
        "n3",
        "n4",
        "n5",
    ]
    assert len(world.job(world.submit(min_nodes=5)).nodes) == 5


def test_reconfiguring_builds_the_model_again_and_tells_nodes_their_place(make_world):
    world = make_world(nodes=5)
    world.manifest = manifest(nodes=5, topology={"plugin": "torus"})
    with pytest.raises(RequestError, match="no topology plugin 'torus'"):
        world.ask(requests.Reconfigure(), ROOT)
    world.manifest = manifest(nodes=5, topology=TWO_LEAVES)
    world.ask(requests.Reconfigure(), ROOT)
    told = [order for order in world.nodes["n4"].obeyed if isinstance(order, orders.Configure)]
    assert [order.switch_path for order in told] == ["", "top.b."]


def test_a_slow_build_is_logged(caplog, monkeypatch):
    monkeypatch.setattr(network.time, "perf_counter", iter([0, 0.019, 0, 0.021]).__next__)
    with caplog.at_level(logging.INFO):
        network.build(Topology(), [])
        network.build(Topology(), [])
    assert caplog.messages == ["the topology plugin flat took 21 ms to build its model"]


def test_light_nodes_are_filled_before_a_heavy_one_is_touched(make_world):
    heavy = {"name": "big", "replicas": 1, "cpus": 64, "memory": "64Gi", "weight": 9}
    world = make_world(nodeSets=[heavy, *node_sets()], partition={"nodeSets": ["big", "n"]})
    assert [world.job(world.submit(tasks=12)).nodes for _ in range(2)] == [["n1", "n2"], ["big1"]]


def test_a_partitions_defaults_give_way_to_the_job(make_world):
    defaults = {"defaultMemoryPerCpu": None, "defaultMemoryPerNode": "1Gi", "exclusive": True}
    world = make_world(partition=defaults)
    shares = [world.job(world.submit(**asked)).allocation[0] for asked in ({}, {"memory_per_cpu": 5})]
    assert [(len(share.cpus), share.memory) for share in shares] == [(8, 1024), (8, 40)]


def test_counted_resources_stay_taken_across_a_restart_and_steps_take_turns(make_world):
    world = make_world(nodeSets=node_sets(replicas=1, gres={"fpga:a": 1, "fpga:b": 1}))
    first = world.submit(tasks=3, gres=(("fpga", 2),))
    step = world.step(first, exact=True, tasks=1, gres=(("fpga", 1),))
    assert [world.ask(step).step.shares[0].gres for _ in range(2)] == [(("fpga:a", 1),), (("fpga:b", 1),)]
    with pytest.raises(RequestError, match="other steps"):
        world.ask(step)
    world.restart()
    world.link_all()
    second = world.submit(gres=(("fpga:b", 1),))
    assert world.shown(second) == "Resources"
    world.finish(first)
    assert world.shown(second) == "RUNNING"


def test_a_steps_tasks_follow_the_jobs_uneven_gpus(make_world):
    world = make_world(nodes=2, gpus=4)
    world.submit(gpus_per_node=2)
    job = world.submit(gpus=6, tasks=6, tasks_per_gpu=1, min_cpus_per_node=4)
    assert [len(share.ranks) for share in world.ask(world.step(job)).step.shares] == [2, 4]
    typed = world.step(job, gpus=1, gpu_type="h100")
    with pytest.raises(RequestError, match="more h100 GPUs"):
        world.ask(typed)


@pytest.mark.parametrize(
    ("asked", "code", "cause"),
    [
        ({"constraint": "ib&"}, ErrorCode.INVALID_FEATURE, "a feature is missing"),
        ({"constraint": "(" * 4000}, ErrorCode.INVALID_FEATURE, "16 levels"),
        ({"constraint": "ib|ib*2"}, ErrorCode.INVALID_FEATURE, "joined by `&`"),
        ({"prefer": "IB"}, ErrorCode.INVALID_FEATURE, "the features are ib"),
        ({"constraint": "ib*2", "min_nodes": 1}, ErrorCode.CONFIGURATION_UNAVAILABLE, "needs 2 nodes"),
        ({"gpus": 1, "gpu_type": "A100"}, ErrorCode.CONFIGURATION_UNAVAILABLE, "the types are a100"),
        ({"gres": (("fpga", 1),)}, ErrorCode.INVALID_GRES, "the resources are gpu"),
        (
            {"hold": True, "min_nodes": 5000, "gpus_per_node": 2**21},
            ErrorCode.CONFIGURATION_UNAVAILABLE,
            "that large",
        ),
        ({"tmp_disk": 1}, ErrorCode.CONFIGURATION_UNAVAILABLE, "has all that it asks"),
    ],
)
def test_a_refusal_names_the_cause(make_world, asked, code, cause):
    world = make_world(nodeSets=node_sets(features=["ib"], gpus=1, gpuType="a100"))
    with pytest.raises(RequestError, match=cause) as refusal:
        world.submit(**asked)
    assert refusal.value.code is code


def test_a_node_short_of_gpus_is_drained_until_they_are_back(make_world):
    world = make_world(nodes=1, gpus=2)

    def report(shortage):
        world.nodes["n1"].outbox.append(orders.Heartbeat(0.0, gpu_shortage=shortage))
        world.settle()

    report("1 < 2")
    job = world.submit(gpus=1)
    world.ask(requests.SetNodes(("n1",), "resume"), ROOT)
    report("1 < 2")
    assert (world.job(job).nodes, world.state.nodes["n1"].reason) == ([], "1 < 2")
    report("")
    assert world.shown(job) == "RUNNING"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"nodeSets": node_sets(gpus=2, gpuType=["a"])}, "one type for each GPU"),
        ({"nodeSets": node_sets(gres={"gpu:a": 1})}, "GPUs go in `gpus`"),
        ({"nodeSets": node_sets(features=["a,b"])}, "the feature 'a,b'"),
        ({"topology": switches(a="b", b="a")}, "beneath itself"),
        ({"topology": switches(a="b")}, "there is no switch 'b'"),
        ({"topology": switches(a="n[1-")}, "spec.topology"),
        ({"topology": switches(a="n1") | {"nodeLabels": ["rack"]}}, "either switches or nodeLabels"),
    ],
)
def test_a_bad_manifest_names_the_cause(spec, cause):
    with pytest.raises(ManifestError, match=cause):
        manifest(**spec)


@pytest.mark.parametrize("seed", range(3))
def test_every_accepted_job_starts_in_the_end(make_world, seed):
    hardware = [
        {"features": ["x", "y"], "cpus": 4},
        {"features": ["x", "z"], "gpus": 2, "gpuType": "a", "gres": {"f:p": 1, "f:q": 2}},
        {"features": ["y", "z"], "gpus": 4, "gpuType": ["a", "b", "a", "b"], "weight": 5},
    ]
    sets = [
        {"name": f"s{number}", "hosts": f"n[{3 * number}-{3 * number + 2}]", "cpus": 8, "memory": "1600Mi"}
        | each
        for number, each in enumerate(hardware)
    ]
    tree = switches(a="n[0-1]", b="n[2-4]", c="n[5-8]", top="a,b,c")
    world = make_world(nodeSets=sets, partition={"nodeSets": ["s0", "s1", "s2"]}, topology=tree)
    rng, jobs = random.Random(seed), []
    for _ in range(60):
        with suppress(RequestError):
            jobs.append(world.submit(time_limit=rng.randint(10, 99), **asdict(random_request(rng))))
    waiting = {id for id in jobs if world.shown(id) != "PartitionConfig"}
    assert len(waiting) > 30
    while waiting:
        if not any(world.shown(id) == "RUNNING" for id in waiting):
            world.wait(301)  # for --switches
        running = [id for id in sorted(waiting) if world.shown(id) == "RUNNING"]
        assert running, [world.job(id).spec.resources for id in waiting]
        waiting.remove(done := rng.choice(running))
        world.finish(done)
        world.check()
