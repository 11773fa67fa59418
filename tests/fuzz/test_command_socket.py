"""Odd and oversized commands, sent to a gateway and a dispatcher whose memory is capped."""

import resource
import subprocess
from contextlib import closing

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from batchyard.gateway import thin
from batchyard.slurm.accounting import sreport
from batchyard.slurm.control import scancel, update
from batchyard.slurm.reports import sacct, sinfo, squeue, sstat
from batchyard.slurm.submit.table import SBATCH, SRUN
from tests.fuzz.fuzzing import fuzz, raw, texts
from tests.harness import BATCHYARD, PATIENCE, Cluster, manifest

MEMORY = 640 << 20
FEW_THREADS = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
"""Or else each core would take its part of the address space."""
DAEMONS = ("gateway", "dispatcher")
NODES = {"name": "n", "replicas": 1, "cpus": 8, "memory": "1Gi", "gpus": 1, "features": ["a", "b"]}
VALUES = texts("n1 n[ ] , - : = / + @ . _ a main gpu: all now 1-2 G 10:00 2030-01-01T afterok: ?", 5)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


@pytest.fixture(scope="module")
def capped():
    with closing(Cluster(environment=FEW_THREADS)) as cluster:
        path = cluster.root / "capped.yaml"
        path.write_text(yaml.safe_dump(manifest(nodeSets=[NODES], jobs={"mailProgram": "/bin/true"})))
        cluster.batchyard("up", "--detach", "-f", path, check=True, preexec_fn=cap_memory)
        cluster.submit("--hold", "--array=1-2", "--wrap", "true")
        cluster.sh("srun true")
        pids = [cluster.pid(name) for name in DAEMONS]
        yield cluster
        assert [cluster.pid(name) for name in DAEMONS] == pids, cluster.logs()
        assert not any("Traceback" in cluster.log(name) for name in DAEMONS), cluster.logs()


def exchange(cluster, frame, file=b""):
    """The exit code and the output. It stands in for the thin client, and has one file, under any name."""
    with closing(thin.connect(bytes(cluster.dir / "run/gateway.sock"))) as connection:
        connection.settimeout(PATIENCE)
        thin.send(connection, frame)
        while True:
            kind, fields = thin.receive(connection)
            if kind in (thin.READ_FILE, thin.CATCH_SIGNALS):
                thin.send(connection, thin.pack(thin.RESULT, 0, file))
            elif kind != thin.REMEMBER:
                said = b"".join(fields).decode(errors="replace")
                assert "a fault in Batchyard" not in said
                return int(fields[0]) if kind == thin.EXIT else 0, said


def command_fields(name, arguments, ids=iter(range(10**9))):  # noqa: B008
    words = b"".join(raw(word.replace("\0", "")) + b"\0" for word in arguments)
    return [thin.VERSION, b"%d" % next(ids), name.encode(), b"/", b"18", b"1", b"", b"", words]


def command(cluster, name, *arguments, file=""):
    return exchange(cluster, thin.pack(thin.COMMAND, *command_fields(name, arguments)), raw(file))


def options(table):
    names = st.sampled_from([each.name for each in table.options if each.value and each.support != "refused"])
    return st.lists(st.builds("--{}={}".format, names, VALUES), min_size=1, max_size=2)


_LINES = st.one_of(
    *(
        options(table).map(
            lambda given, before=before, after=after: [*before.split(), *given, *after.split()]
        )
        for table, before, after in [
            (SBATCH, "sbatch --test-only", "--wrap=true"),
            (SRUN, "srun --test-only", "true"),
            (squeue.OPTIONS, "squeue", ""),
            (sinfo.OPTIONS, "sinfo", ""),
            (sacct.OPTIONS, "sacct", ""),
            (sstat.OPTIONS, "sstat", ""),
            (scancel.OPTIONS, "scancel", "999"),
            (sreport.OPTIONS, "sreport", "cluster utilization"),
        ]
    ),
    st.builds(
        lambda name, value: ["scontrol", "update", "jobid=1", f"{name.replace('|', '')}={value}"],
        st.sampled_from(sorted(update.JOB_FIELDS)),
        VALUES,
    ),
    st.builds(
        lambda entity, value: ["scontrol", "show", entity, value],
        st.sampled_from(["job", "node", "partition", "step", "hostnames", "hostlist", "res", "topology"]),
        VALUES,
    ),
)


@fuzz(250)
@given(_LINES)
def test_options(capped, line):
    assert "malformed input" not in command(capped, *line)[1]


_WORDS = "-n -t -J -l -W -a -w --mem= nodes= a : , # = [ ]"
_DIRECTIVE = texts(["\n#SBATCH ", "\n#PBS ", "\n#BSUB ", " ", *_WORDS.split()])


@fuzz(100)
@given(_DIRECTIVE)
@example("''")
def test_directives(capped, text):
    code, said = command(capped, "sbatch", "--test-only", "job.sh", file=f"#!/bin/sh\n#SBATCH {text}\ntrue\n")
    assert "sbatch: " in said if code else "to start at" in said


@fuzz(100)
@given(texts("a b c & | , ( ) [ ] * *2 a*1 (a|b) !"))
def test_constraints(capped, text):
    code, said = command(capped, "sbatch", "--test-only", f"--constraint={text}", "--wrap=true")
    assert "error" in said if code else "to start at" in said


@fuzz(100)
@given(
    st.sampled_from(["squeue -o", "squeue -O", "squeue -S", "sinfo -o", "sinfo -O", "sinfo -S", "sacct -o"]),
    texts("% %. %- %i %N %j %T %all # . : , + - JobID Name NodeList State ALL"),
)
def test_report_formats(capped, start, text):
    assert "malformed input" not in command(capped, *start.split(), text)[1]


@fuzz(100)
@given(
    st.integers(0, 8),
    st.dictionaries(st.integers(0, 8), st.binary(max_size=8), max_size=2),
    st.integers(0, 12),
)
def test_frames(capped, kind, changes, length):
    fields = [changes.get(place, field) for place, field in enumerate(command_fields("sinfo", ["-V"]))]
    assert exchange(capped, thin.pack(kind, *[*fields, b"x", b"y", b"z"][:length]))[1]


_EDITS = {
    "sacctmgr -i add account a": "Parent Fairshare QOS QOS+ GrpTRES MaxWall MaxJobs Priority Description",
    "sacctmgr -i modify user root set": "Fairshare DefaultQOS QOS- MaxTRES GrpWall RawUsage DefaultAccount",
    "sacctmgr -i modify qos normal set": "Flags Preempt PreemptMode GraceTime UsageFactor MaxTRESPU Priority",
    "sacctmgr show assoc": "format user account",
    "sreport cluster utilization": "start end format tres",
    "scontrol create reservation start=2031-01-01 duration=1 user=root nodecnt=1": "Name StartTime EndTime "
    "Duration Nodes NodeCnt Flags Accounts Partition",
    "scontrol update PartitionName=main": "State MaxTime",
}


@fuzz(150)
@given(st.sampled_from([(start, key) for start, keys in _EDITS.items() for key in keys.split()]), VALUES)
def test_administrators_settings(capped, edit, value):
    start, key = edit
    assert "malformed input" not in command(capped, *start.split(), f"{key}={value}")[1]


HOSTS = "n[1-9999999999]"
HOST_LISTS = [
    HOSTS,
    "n[1-999]x[1-999]x[1-999]",
    "n[1-99999]" + "[100000000000000000]" * 200,
    "n" + "[1]" * 3_000_000,
]
TAKING_HOSTS = [
    "sbatch --wrap=true -w {}", "sbatch --wrap=true -x {}", "sbatch --wrap=true -F file", "srun -w {} true",
    "salloc -w {} true", "squeue -w {}", "sinfo -n {}", "sacct -N {}", "scancel -w {}",
    "scontrol show node {}",
    "scontrol show hostnames {}", "scontrol show hostlist {}", "scontrol update nodename={} state=resume",
    "scontrol update jobid=1 reqnodelist={}", "scontrol update jobid=1 excnodelist={}",
    "scontrol create reservation start=now duration=1 user=root nodes={}",
    "sreport reservation utilization nodes={}",
]  # fmt: skip


@pytest.mark.parametrize("hosts", HOST_LISTS, ids=len)
def test_a_huge_host_list_is_refused_wherever_it_is_taken(capped, hosts):
    for line in TAKING_HOSTS if len(hosts) < 10_000 else TAKING_HOSTS[:1]:
        code, said = command(capped, *line.format(hosts).split(), file=hosts)
        assert code and ("at most" in said or "nvalid" in said), line


@pytest.mark.parametrize(
    "line",
    [
        "sbatch --wrap=true --array=0-4000000000",
        "sbatch --wrap=true --array=0-3999998:2,1",
        "sbatch --wrap=true -n 2000000000",
        "sbatch --wrap=true -N 2000000000",
        "sbatch --wrap=true -C " + "(" * 100_000,
        "scancel 1_[0-4000000000]",
        "squeue -j 1_[0-4000000000]",
        "scontrol hold 1_[0-4000000000]",
        "scontrol update jobid=1" + " reqnodelist=n[1-99999]" * 20_000,
        "squeue -o %2000000000i",
        "sinfo -O Nodes:2000000000",
        "sacct -o JobID%2000000000",
    ],
    ids=lambda line: line[:50],
)
def test_a_huge_number_is_refused(capped, line):
    assert command(capped, *line.split())[0]


_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
_HEAD = "apiVersion: batchyard.dev/v1alpha1\nkind: BatchCluster\nmetadata: {name: c}\nspec:\n"
_PARTITION = "  partitions: [{name: p, nodeSets: [n]}]\n"
_NODE_SET = "  nodeSets: [{name: n, cpus: 1, memory: 1Gi, hosts: '%s'}]\n"
_SWITCHES = ", ".join(f"{{name: s{n}, nodes: 'n[1-99999]'}}" for n in range(2000))
_FILES = {
    "aliases": ("simulate trace -f", _ALIASES, "expands to more than"),
    "hosts": ("simulate trace -f", _HEAD + _PARTITION + _NODE_SET % HOSTS, "at most 100000"),
    "switches": (
        "simulate trace -f",
        _HEAD + _PARTITION + _NODE_SET % "n1" + f"  topology: {{switches: [{_SWITCHES}]}}",
        "at most",
    ),
    "slurm.conf": ("import-slurm", f"NodeName={HOSTS}", "at most 100000"),
    "includes": ("import-slurm", "include input", "includes itself"),
}


@pytest.mark.parametrize("name", _FILES)
def test_a_file_that_would_expand_without_bound_is_refused(tmp_path, name):
    words, text, problem = _FILES[name]
    (tmp_path / "trace").write_text("1 " * 18)
    (tmp_path / "input").write_text(text)
    line = [*BATCHYARD, *words.split(), "input"]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, preexec_fn=cap_memory)
    assert result.returncode == 1 and problem in result.stderr
