from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model.manifest import NodeSet
from batchyard.model.node import Node, Power
from batchyard_operator.cluster.rollout import TAG, Pod, Why, decide

NAMES = ["n1", "n2", "n3", "n4"]
OLD = Pod(current=False)


def node_set(replicas=4, **fields):
    return NodeSet("n", 4, "1Gi", replicas, **fields)


def node(name, **fields):
    return Node(name, "n", 4, 1024, **({"responding": True, "lost": False} | fields))


def cluster(**changed):
    return {name: node(name, **changed.get(name, {})) for name in NAMES}


def test_idle_nodes_are_updated_first_and_within_the_budget():
    nodes = cluster(n1={"allocated_cpus": 2}, n3={"allocated_cpus": 1})
    moves = decide([node_set(max_unavailable=3)], dict.fromkeys(NAMES, OLD), nodes)
    assert (moves.drain.keys(), moves.delete) == ({"n2", "n3", "n4"}, {})


def test_nodes_that_have_yet_to_find_a_new_dispatcher_are_not_all_drained():
    silent = {name: node(name, responding=False) for name in NAMES}
    assert not decide([node_set()], dict.fromkeys(NAMES, OLD), silent).drain


def test_a_new_pod_that_does_not_start_halts_the_update_until_the_template_is_mended():
    nodes = cluster(n1={"responding": False, "lost": True})
    assert not decide([node_set()], dict.fromkeys(NAMES, OLD) | {"n1": Pod()}, nodes).drain
    assert decide([node_set()], dict.fromkeys(NAMES, OLD), nodes).drain == {"n1": Why.OUTDATED}


def test_only_awake_nodes_get_a_pod_and_a_sleeping_one_can_be_woken_again():
    asleep = {"power": Power.ASLEEP, "responding": False, "drain": True, "drain_tag": TAG}
    nodes = cluster(n2=asleep, n3={"power": Power.RESUMING}, n4={"power": Power.SUSPENDING})
    moves = decide([node_set(min_replicas=1)], {"n4": Pod()}, nodes)
    assert (moves.create, moves.undrain, moves.drain) == (["n1", "n3"], ["n2"], {"n4": Why.ASLEEP})


def test_after_a_restore_a_running_pod_stays_until_its_node_has_said_what_it_runs():
    unheard = {"restored": True, "responding": False, "drain": True, "drain_tag": TAG}
    pods = {"n1": OLD, "n2": Pod(current=False, running=False)}
    moves = decide([node_set(2)], pods, cluster(n1=unheard, n2=unheard))
    assert (list(moves.waiting), list(moves.delete)) == (["n1"], ["n2"])


_nodes = st.fixed_dictionaries(
    {
        "responding": st.booleans(),
        "drain": st.booleans(),
        "drain_tag": st.sampled_from(["", TAG]),
        "power": st.sampled_from(Power),
        "allocated_cpus": st.integers(0, 1),
        "completing": st.booleans(),
    }
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.builds(node_set, st.integers(0, 4), min_replicas=st.none() | st.just(0)),
    st.dictionaries(st.sampled_from(NAMES), st.builds(Pod, *[st.booleans()] * 4)),
    st.fixed_dictionaries(dict.fromkeys(NAMES, _nodes)),
)
def test_no_pod_that_may_have_or_get_a_job_is_deleted_and_no_persons_drain_is_undone(declared, pods, states):
    nodes = cluster(**states)
    moves = decide([declared], pods, nodes)
    for name in moves.delete:
        state = nodes[name]
        sealed = state.drain and state.drain_tag == TAG and not state.allocated_cpus and not state.completing
        assert sealed or pods[name].ended
    assert all(nodes[name].drain_tag == TAG for name in moves.undrain)
    assert not set(moves.undrain) & {*moves.delete, *moves.drain}
    assert sum(why is Why.OUTDATED for why in moves.drain.values()) <= 1
    blind = decide([declared], pods, None)
    assert not (blind.delete or blind.drain or blind.undrain or blind.evacuate)
