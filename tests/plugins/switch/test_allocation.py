"""What the dispatcher hands out: ports, VNIs and channels."""

import socket

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.plugins.switch.envelope import CHANNELS, unwrap
from batchyard.plugins.switch.facade import SwitchExhausted
from batchyard.plugins.switch.ports import reserved_ports
from tests.plugins.switch.builders import HOSTS, Site, make_job, port_numbers


def field(step, name):
    (payload,) = unwrap(step.switch_data, range(100, 200)).values()
    return msgspec.msgpack.decode(payload)[name] if payload else []


def channel(job):
    return msgspec.msgpack.decode(unwrap(job.switch_data, {CHANNELS})[CHANNELS])["b"]


def test_ports_are_per_host_and_not_per_node():
    site = Site("ports", ports="2000-2001")
    job = site.job(1)
    first = site.step(job, ["a1"])
    assert field(site.step(job, ["b", "c"]), "ports") == field(first, "ports") == [2000, 2001]
    with pytest.raises(SwitchExhausted, match="2 of the 2 ports are in use") as refusal:
        site.step(job, ["a2"])
    assert not refusal.value.ever
    with pytest.raises(SwitchExhausted, match="3 ports are needed") as refusal:
        site.step(job, ["a2"], ports=3)
    assert refusal.value.ever


def test_reserved_ports_are_listed_as_ranges_and_rank_0_is_the_master():
    site = Site("ports", ports="2000-2002, 2004,2006")
    job = site.job(1)
    step = site.step(job, ["b", "c"], ports=5)
    environment = site.environment(job, step)
    assert environment["SLURM_STEP_RESV_PORTS"] == reserved_ports(step) == "2000-2002,2004,2006"
    assert (environment["MASTER_ADDR"], environment["MASTER_PORT"]) == ("10.0.0.2", "2000")


def test_a_port_just_freed_is_passed_over_even_when_it_is_next():
    site = Site("ports", ports="2000-2099", portsPerStep=1)
    job = site.job(1)
    long = site.step(job, ["b"])
    for _ in range(99):
        site.switch.end_step(job, site.step(job, ["b"]), ["b"])
    site.switch.end_step(job, long, ["b"])
    site.switch.end_step(job, long, ["b"])
    assert field(site.step(job, ["b"]), "ports") != field(long, "ports")


def test_clusters_begin_at_different_ports_outside_the_ephemeral_range():
    sites = [Site("ports") for _ in range(6)]
    firsts = {field(site.step(site.job(1), ["b"]), "ports")[0] for site in sites}
    assert len(firsts) > 1 and max(firsts) < 30000


def test_the_users_master_is_kept_and_an_enclosing_steps_is_not():
    site = Site("ports")
    job = site.job(1)
    outer = site.environment(job, site.step(job, ["a1", "b"]))
    step = site.step(job, ["c", "b"])
    own = str(field(step, "ports")[0])

    def master(**inherited):
        environment = site.environment(job, step, **inherited)
        return environment["MASTER_ADDR"], environment["MASTER_PORT"]

    assert master(**outer) == master(MASTER_ADDR="", MASTER_PORT="") == ("10.0.0.3", own)
    assert master(**outer | {"MASTER_PORT": "1234"}) == ("10.0.0.3", "1234")
    assert master(MASTER_ADDR="head") == ("head", own)
    assert master(**site.environment(job, step, MASTER_PORT="1234")) == ("10.0.0.3", "1234")
    by_submitit = site.environment(job, step, **outer | {"SUBMITIT_EXECUTOR": "slurm", "MASTER_PORT": "1234"})
    assert {name: value for name, value in by_submitit.items() if "MASTER" in name} == {"MASTER_PORT": "1234"}


@pytest.mark.parametrize(("nodes", "folder"), [(["a1", "a2"], "/own"), (["a1", "b"], None)])
def test_open_mpis_shared_memory_moves_only_where_nodes_share_a_host(nodes, folder):
    site = Site("ports")
    job = site.job(1)
    environment = site.environment(job, site.step(job, nodes), TMPDIR="/own")
    assert environment.get("OMPI_MCA_btl_vader_backing_directory") == folder


def test_a_one_node_step_avoids_a_port_that_something_else_holds():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        held, freed = sorted([one, other], key=socket.socket.getsockname)
        ports = [held.getsockname()[1], freed.getsockname()[1]]
        site = Site("ports", ports=f"{ports[0]},{ports[1]}")
        job = site.job(1)
        step = site.step(job, ["b"])
        freed.close()
        environment = site.environment(job, step)
    assert port_numbers(environment["SLURM_STEP_RESV_PORTS"]) == ports
    assert environment["MASTER_PORT"] == str(ports[1])


def test_vnis_are_the_next_free_and_wrap_and_one_node_needs_none():
    site = Site("hpe_slingshot", vnis="1024-1026")
    job = site.job(1)
    assert site.environment(job, site.step(job, ["b"]), SLINGSHOT_VNIS="9") == {}
    first, second = site.step(job, ["b", "c"]), site.step(job, ["b", "c"])
    site.switch.end_step(job, first, ["b", "c"])
    site.switch.end_step(job, second, ["b"])
    later = [site.step(job, ["b", "c"]) for _ in range(2)]
    assert [field(step, "vnis") for step in (first, second, *later)] == [[1024], [1025], [1026], [1024]]
    with pytest.raises(SwitchExhausted):
        site.step(job, ["b", "c"])
    site.switch.end_step(job, second, ["c"])
    assert field(site.step(job, ["b", "c"]), "vnis") == [1025]


def test_one_node_gets_a_vni_on_request():
    site = Site("hpe_slingshot", singleNodeVni=True)
    assert field(site.step(site.job(1), ["b"]), "vnis") == [1024]


def test_state_is_saved_when_it_changes_and_restored_unless_the_start_is_clean():
    site = Site("hpe_slingshot")
    site.step(site.job(1), ["b", "c"])
    state = site.switch.save()
    assert site.switch.save() is None
    for restarted, vni in (Site("hpe_slingshot", state), 1025), (Site("hpe_slingshot"), 1024):
        assert field(restarted.step(restarted.job(2), ["b", "c"]), "vnis") == [vni]


def test_jobs_leave_one_vni_for_steps():
    site = Site("hpe_slingshot", vnis="1024-1026", jobVni=True)
    first, _ = site.job(1), site.job(2)
    assert not site.switch.can_start(make_job(3))
    assert site.switch.start_job(first) == (first.switch_data, True)
    assert field(site.step(first, ["b"]), "vnis") == [1026, 1024]
    site.switch.end_job(first)
    assert site.switch.can_start(make_job(3))


def test_a_job_gets_the_lowest_free_channel_but_0():
    site = Site("nvidia_imex", channelCount=4)
    jobs = [site.job(number) for number in (1, 2, 3)]
    assert list(map(channel, jobs)) == [1, 2, 3]
    assert not site.switch.can_start(make_job(4))
    with pytest.raises(SwitchExhausted, match="all 3 IMEX channels"):
        site.job(4)
    for job in jobs[2], jobs[1]:
        site.switch.end_job(job)
    assert channel(site.job(4)) == 2


def held(plugin, jobs, steps):
    """Each number once for every holder, with its host where that matters."""
    if plugin == "nvidia_imex":
        return [channel(job) for job in jobs]
    if plugin == "ports":
        return [(h, p) for _, s in steps for h in {HOSTS[n] for n in s.nodes} for p in field(s, "ports")]
    of_jobs = [int(unwrap(job.switch_data, {104})[104]) for job in jobs]
    return of_jobs + [field(step, "vnis")[0] for _, step in steps]


EVENTS = st.tuples(
    st.sampled_from(["job", "step", "step", "leave", "leave", "end", "repeat", "restart"]),
    st.integers(0, 99),
    st.lists(st.sampled_from(list(HOSTS)), min_size=1, unique=True),
)


@pytest.mark.parametrize(
    ("plugin", "options", "capacity"),
    [
        ("ports", {"ports": "2000-2003", "portsPerStep": 1}, 4 * 3),
        ("hpe_slingshot", {"vnis": "1024-1028", "jobVni": True}, 5),
        ("nvidia_imex", {"channelCount": 4}, 3),
    ],
)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(events=st.lists(EVENTS, min_size=15, max_size=50))
def test_nothing_is_given_twice_or_leaked(plugin, options, capacity, events):
    site, state, jobs, steps, repeats = Site(plugin, **options), None, [], [], []

    def start(number, nodes=None):
        try:
            if nodes is None:
                jobs.append(site.job(number))
            else:
                steps.append((job := jobs[number % len(jobs)], site.step(job, nodes)))
        except SwitchExhausted:
            pass

    def do(operation, *arguments):
        repeats.append(lambda: getattr(site.switch, operation)(*arguments))
        repeats[-1]()

    for number, (event, pick, nodes) in enumerate(events):
        if event == "job" or not jobs:
            start(number)
        elif event == "step":
            start(pick, nodes)
        elif event == "leave" and steps:
            job, step = steps[pick % len(steps)]
            step.busy_nodes = tuple(set(step.busy_nodes) - set(nodes))
            do("end_step", job, step, nodes)
        elif event == "end":
            do("end_job", jobs.pop(pick % len(jobs)))
        elif event == "repeat" and repeats:
            repeats[pick % len(repeats)]()
        elif event == "restart":
            site = Site(plugin, state, **options)
            for job in jobs:
                site.switch.recover(job, [step for owner, step in steps if owner is job])
        steps[:] = [(job, step) for job, step in steps if job in jobs and step.busy_nodes]
        state = site.switch.save() or state
        numbers = held(plugin, jobs, steps)
        assert len(numbers) == len(set(numbers))

    for number in range(100, 106):
        start(number)
        for node in HOSTS if jobs else ():
            start(number, [node])
    assert sorted(held(plugin, jobs, steps)) == sorted(set(held(plugin, jobs, steps)))
    assert len(held(plugin, jobs, steps)) == capacity
