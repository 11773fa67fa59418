"""The PMI server, byte for byte."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.containers.pmi import server
from batchyard.containers.pmi.mapping import process_mapping
from batchyard.containers.pmi.server import Abort, Contribution, PmiServer, Reply
from batchyard.model.step import Step, StepShare, StepSpec

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)


class Nodes:
    """A step's servers, with srun's part in a barrier."""

    def __init__(self, *ranks_by_node, version=1):
        shares = tuple(StepShare(f"n{n}", ranks, (), 0) for n, ranks in enumerate(ranks_by_node))
        self.servers = [PmiServer(Step(12, 0, 3, StepSpec("s"), shares, 0), share.node) for share in shares]
        self.node_of = {rank: node for node, ranks in enumerate(ranks_by_node) for rank in ranks}
        self.replies = dict.fromkeys(self.node_of, b"")
        self.parts, self.aborts = {}, []
        for rank in self.node_of:
            answer = self.write(rank, b"cmd=init pmi_version=%d pmi_subversion=0\n" % version)
            assert answer.startswith(b"cmd=response_to_init rc=0 pmi_version=%d " % version)

    def write(self, rank, data):
        self._do(self.node_of[rank], self.servers[self.node_of[rank]].received(rank, data))
        return self.read(rank)

    def ask(self, rank, body):
        """In PMI-2."""
        answer = self.write(rank, b"%6d%s" % (len(body), body))
        assert not answer or int(answer[:6]) == len(answer) - 6
        return answer[6:]

    def read(self, rank):
        answer, self.replies[rank] = self.replies[rank], b""
        return answer

    def exit(self, rank):
        self._do(self.node_of[rank], self.servers[self.node_of[rank]].exited(rank))

    def broadcast(self, round):
        parts = tuple(self.parts[round][node] for node in range(len(self.servers)))
        for node, pmi in enumerate(self.servers):
            self._do(node, pmi.exchanged(round, parts))

    def _do(self, node, actions):
        for action in actions:
            match action:
                case Reply():
                    self.replies[action.rank] += action.data
                case Contribution():
                    self.parts.setdefault(action.round, {})[node] = action.part
                case Abort():
                    self.aborts.append(action.reason)


def test_a_task_learns_about_its_step_however_its_requests_are_cut():
    step = Nodes((0, 1), (2,))
    assert step.servers[1].environment(2, 9) == {
        b"PMI_FD": b"9", b"PMI_JOBID": b"12.3", b"PMI_RANK": b"2", b"PMI_SIZE": b"3",
    }  # fmt: skip
    requests = b"cmd=get_maxes\ncmd=get_my_kvsname\ncmd=get_universe_size\ncmd=get key=PMI_process_mapping\n"
    assert b"".join(step.write(2, bytes([byte])) for byte in requests).splitlines() == [
        b"cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024",
        b"cmd=my_kvsname rc=0 kvsname=12.3",
        b"cmd=universe_size rc=0 size=3",
        b"cmd=get_result rc=0 value=(vector,(0,1,2),(1,1,1))",
    ]


def test_values_cross_nodes_at_a_barrier_and_a_repeated_broadcast_does_nothing():
    step = Nodes((0, 1), (2,))
    assert step.write(0, b"cmd=put kvsname=12.3 key=a value=x=1 y\n") == b"cmd=put_result rc=0\n"
    assert step.write(2, b"cmd=get kvsname=12.3 key=a\n") == b"cmd=get_result rc=-1 msg=key_not_found\n"
    for round in 0, 1:
        assert [step.write(rank, b"cmd=barrier_in\n") for rank in range(3)] == [b""] * 3
        if round:
            step.broadcast(0)
            assert step.read(0) == b""
        step.broadcast(round)
        assert [step.read(rank) for rank in range(3)] == [b"cmd=barrier_out rc=0\n"] * 3
    assert step.write(2, b"cmd=get kvsname=12.3 key=a\n") == b"cmd=get_result rc=0 value=x=1 y\n"


def test_pmi2_escapes_semicolons_echoes_threads_and_fences_on_one_node_without_srun():
    step = Nodes((0, 1), version=2)
    assert b";rank=1;size=2;" in step.ask(1, b"cmd=fullinit;pmirank=1;threaded=TRUE;")
    assert (
        step.ask(0, b"cmd=kvs-put;thrid=0x1;key=k;value=a;;b=;;;") == b"cmd=kvs-put-response;thrid=0x1;rc=0;"
    )
    assert step.ask(0, b"cmd=kvs-fence;") == b""
    assert step.ask(1, b"cmd=kvs-fence;") == step.read(0)[6:] == b"cmd=kvs-fence-response;rc=0;"
    assert step.ask(1, b"cmd=kvs-get;jobid=;srcid=-1;key=k;").endswith(b"found=TRUE;value=a;;b=;;;")
    assert step.ask(1, b"cmd=info-getjobattr;key=universeSize;").endswith(b"found=TRUE;value=2;")
    assert step.ask(1, b"cmd=info-getjobattr;key=other;").endswith(b"rc=0;found=FALSE;")
    assert step.parts == {}


def test_a_node_attribute_can_be_awaited_and_stays_on_its_node():
    step = Nodes((0, 1), (2,), version=2)
    assert step.ask(1, b"cmd=info-getnodeattr;key=k;wait=TRUE;") == b""
    step.ask(0, b"cmd=info-putnodeattr;key=k;value=v;")
    assert step.read(1)[6:] == b"cmd=info-getnodeattr-response;rc=0;found=TRUE;value=v;"
    assert step.ask(2, b"cmd=info-getnodeattr;key=k;wait=FALSE;").endswith(b"found=FALSE;")


def test_spawning_and_publishing_get_one_error_each():
    step = Nodes((0,))
    spawn = b"mcmd=spawn\nnprocs=1\nexecname=a\ntotspawns=2\nspawnssofar=%d\narg1=cmd=abort\nendcmd\n"
    assert step.write(0, spawn % 1) == b""
    assert step.write(0, spawn % 2) == b"cmd=spawn_result rc=-1 msg=not_supported\n"
    assert step.write(0, b"cmd=publish_name service=a port=b\n").startswith(b"cmd=publish_result rc=-1")


def test_an_abort_is_passed_on_once():
    step = Nodes((0, 1))
    for rank in 1, 0:
        step.write(rank, b"cmd=abort exitcode=7\n")
    assert step.aborts == ["task 1 called MPI_Abort with code 7"]


@pytest.mark.parametrize("dead", [1, 2])
@pytest.mark.parametrize("dies_first", [False, True])
def test_a_barrier_that_can_never_be_passed_aborts(dead, dies_first):
    step = Nodes((0, 1), (2,))
    if dies_first:
        step.exit(dead)
    for rank in {0, 1, 2} - {dead}:
        step.write(rank, b"cmd=barrier_in\n")
    step.exit(dead)
    if len(step.parts[0]) == 2:
        step.broadcast(0)
    assert set(step.aborts) == {f"task {dead} exited while other tasks wait for it in a PMI barrier"}


def test_tasks_that_never_use_pmi_may_exit_as_they_like():
    step = Nodes((0, 1), (2,))
    step.exit(0)
    step.exit(2)
    step.broadcast(0)
    step.exit(1)
    assert step.aborts == []


@pytest.mark.parametrize(
    ("version", "data", "complaint"),
    [
        (1, b"x" * 70_000, "at most 65536 bytes"),
        (1, b"hello\n", "not a request"),
        (1, b"cmd=put key=k\n", "lacks `value`"),
        (2, b"999999", "at most 65536 bytes"),
        (2, b"-1    ", "not a length"),
        (2, b"5     cmd=x", "not NAME=VALUE;"),
    ],
    ids=range(6),
)
def test_a_broken_request_aborts_with_its_cause(version, data, complaint):
    step = Nodes((0,), version=version)
    step.write(0, data)
    assert complaint in step.aborts[0]


def test_what_tasks_can_store_is_bounded(monkeypatch):
    monkeypatch.setattr(server, "MAX_BARRIER_BYTES", 3000)
    monkeypatch.setattr(server, "MAX_STORED_BYTES", 3000)
    step = Nodes((0,), (1,), version=2)

    def put(command, key, size):
        return step.ask(0, b"cmd=%s;key=%s;value=%s;" % (command, key, b"v" * size)).split(b";")[-2]

    assert put(b"kvs-put", b"a", 1025) == b"errmsg=key_or_value_too_long"
    assert put(b"kvs-put", b"a", 1000) == put(b"info-putnodeattr", b"a", 1000) == b"rc=0"
    assert put(b"kvs-put", b"b", 1000) == b"errmsg=too_much_data_for_one_barrier"
    assert put(b"info-putnodeattr", b"b", 1000) == b"errmsg=key_value_space_is_full"
    answers = [step.ask(1, b"cmd=info-getnodeattr;key=k;wait=TRUE;") for _ in range(65)]
    assert not any(answers[:64]) and b"too_many_waiting_requests" in answers[64]


@SEEDED
@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(1, 40))
def test_the_mapping_read_as_mpich_reads_it_gives_each_ranks_node(pattern, size):
    nodes = (pattern * size)[:size]
    text = process_mapping([[r for r, n in enumerate(nodes) if n == node] for node in range(4)], 1024)
    blocks = [map(int, block) for block in re.findall(rb"\((\d+),(\d+),(\d+)\)", text)]
    read = [
        node for first, count, each in blocks for node in range(first, first + count) for _ in range(each)
    ]
    assert (read * size)[:size] == nodes


def test_large_regular_layouts_have_short_mappings_and_ragged_ones_none():
    assert process_mapping([range(n, 100_000, 1000) for n in range(1000)], 1024) == b"(vector,(0,1000,1))"
    ragged = [ranks for n in range(0, 900, 3) for ranks in ([n], [n + 1, n + 2])]
    assert process_mapping(ragged, 1024) is None
