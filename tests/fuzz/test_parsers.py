"""No text makes a parser fail in any way but its own refusal."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchyard.containers.pmi.server import PmiServer, Reply
from batchyard.model import hostlist, indexes
from batchyard.model.step import Step, StepShare, StepSpec
from batchyard.moving.conf_files import ConfError
from batchyard.moving.conversion import convert
from batchyard.simulation import machine, swf
from batchyard.simulation.replay import replay
from tests.fuzz.fuzzing import AWKWARD, NUMBERS, fuzz, raw, texts

SITE = Path(__file__).parent.parent / "moving/site"


@fuzz(150)
@given(texts("n [ ] , - [1-3] [08-11,2] x[1-2]"))
def test_host_lists(text):
    try:
        names = hostlist.expand(text)
    except ValueError:
        return
    assert hostlist.expand(hostlist.compress(names)) == names


@fuzz(150)
@given(texts("3 9 , - : 1-7 0-40:3 ,5 ,2-9:2 :2"))
def test_array_indexes(text):
    try:
        runs = indexes.parse(text)
    except ValueError:
        return
    wanted = set()
    for first, last, stride in re.findall(r"(\d+)-?(\d*):?(\d*)", text):
        wanted.update(range(int(first), int(last or first) + 1, int(stride or 1)))
    assert indexes.is_ordered(runs)
    assert set(indexes.members(runs)) == set(indexes.members(indexes.parse(indexes.render(runs)))) == wanted


_ODD_VALUES = texts(
    "n [ ] [1-3] , : = / * # ( ) gpu gpu:2 a100 DEFAULT ALL YES top c1 FORCE: 1-0 {{x}} include", 4
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return shutil.copytree(SITE, tmp_path_factory.mktemp("site"), dirs_exist_ok=True)


@fuzz(60)
@given(st.data())
def test_slurm_conf_and_its_neighbours(site, data):
    for path in sorted(SITE.iterdir()):
        pieces = re.split(r"(?<==)(\S+)", path.read_text())
        changes = st.dictionaries(st.integers(0, len(pieces) // 2 - 1), _ODD_VALUES, max_size=1)
        for place, value in data.draw(changes).items():
            pieces[2 * place + 1] = (
                value if pieces[2 * place + 1] != "hunter2" else f"hunter2{value} hunter2=1"
            )
        (site / path.name).write_bytes(raw("".join(pieces)))
    try:
        said = repr(convert(site / "slurm.conf"))
    except ConfError as error:
        said = str(error)
    assert "hunter2" not in said or b"\n" in (site / "slurm.conf").read_bytes().split(b"hunter2")[1]


_CELL = st.sampled_from(["1", "2", "60", "-1"] * 40 + NUMBERS + AWKWARD)


@fuzz(40)
@given(texts("4 4 8 (2)", 1), st.lists(st.lists(_CELL, min_size=18, max_size=18).map(" ".join), max_size=4))
def test_traces(size, rows):
    lines = [f"; MaxProcs: {size}", *rows]
    with suppress(swf.TraceError):
        trace = swf.parse(lines)
        schedule = replay(trace, machine.with_policy(machine.of_trace(trace), "fifo"))
        omitted = [*trace.omitted.values(), *schedule.omitted.values()]
        assert len(schedule.outcomes) + sum(map(len, omitted)) == sum(bool(row.strip()) for row in rows)
        assert all(each.wait >= 0 for each in schedule.outcomes)


_PMI_COMMANDS = """init get_maxes get_appnum put get barrier_in finalize abort publish_name spawn
    fullinit kvs-put kvs-get kvs-fence job-getid info-getjobattr info-putnodeattr info-getnodeattr
    ring name-publish"""
_PMI_KEYS = "key value kvsname exitcode pmi_version pmirank thrid wait msg mcmd ring-count ring-left isworld"
_PMI_REQUEST = st.tuples(
    st.integers(0, 1),
    st.sampled_from(_PMI_COMMANDS.split()),
    st.dictionaries(st.sampled_from(_PMI_KEYS.split()), texts("k ; ;; = TRUE spawn endcmd", 2), max_size=3),
)


@fuzz(100)
@given(st.sampled_from([1, 2]), st.lists(_PMI_REQUEST, max_size=6))
def test_pmi(version, requests):
    server = PmiServer(Step(1, 0, 0, StepSpec("s"), (StepShare("n1", (0, 1), (), 0),), 0), "n1")
    for rank in 0, 1:
        server.received(rank, b"cmd=init pmi_version=%d pmi_subversion=0\n" % version)
    for rank, command, fields in requests:
        pairs = [raw(f"{name}={value}") for name, value in ({"cmd": command} | fields).items()]
        body = b";".join(pairs) + b";"
        data = b" ".join(pairs) + b"\n" if version == 1 else b"%6d%s" % (len(body), body)
        replies = [action for action in server.received(rank, data) if isinstance(action, Reply)]
        assert all(b"cmd=" in reply.data[:10] for reply in replies)
    server.exited(0)
    server.exited(1)
