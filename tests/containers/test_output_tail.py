import os

import pytest
from msgspec.msgpack import encode

from batchyard.model.job import ArraySpec, JobRef, JobSpec, Script
from batchyard.model.limits import MAX_TAIL_BYTES
from batchyard.model.process import Streams
from batchyard.transport.requests import GetHistory, GetScript, Submission, Submit, WaitEnded
from tests.harness import ALICE


def tail_of(cluster, text, keep=True, **fields):
    script = Script(b"#!/bin/sh\n" + text.encode(), keep_tail=keep)
    (job,) = cluster.call(Submit((Submission(JobSpec("tail", str(cluster.cwd), **fields), script),))).ids
    cluster.call(WaitEnded((JobRef(job),)))
    return job, cluster.call(GetScript(JobRef(job))).tail


def test_only_the_end_of_the_output_is_kept_and_only_when_asked_for(cluster):
    job, tail = tail_of(cluster, "seq 100000")
    assert tail.data == cluster.output(job).encode()[-MAX_TAIL_BYTES:]
    assert b"99999\n" not in encode(cluster.call(GetHistory(steps=True)))
    assert tail_of(cluster, "seq 10", keep=False)[1] is None


def test_an_array_keeps_the_tail_of_its_worst_end(cluster):
    script = "echo task $SLURM_ARRAY_TASK_ID; exit $((SLURM_ARRAY_TASK_ID % 3))"
    assert tail_of(cluster, script, array=ArraySpec(((0, 6, 1),)))[1].data == b"task 2\n"


def test_an_output_that_has_become_a_pipe_holds_nothing_up(cluster):
    assert tail_of(cluster, "rm out; mkfifo out", streams=Streams(stdout="out"))[1] is None


def test_the_tail_of_a_script_that_cannot_be_launched_says_why(cluster):
    tail = tail_of(cluster, "", streams=Streams(stdout="/dev/null/out"))[1]
    assert b"Could not open /dev/null/out" in tail.data


def test_a_tail_outlasts_the_dispatcher(make_cluster):
    cluster = make_cluster(nodes=1)
    job, _ = tail_of(cluster, "echo kept")
    cluster.kill("dispatcher")
    assert cluster.call(GetScript(JobRef(job))).tail.data == b"kept\n"


@pytest.mark.root
def test_the_tail_is_read_with_the_rights_of_the_jobs_user(cluster):
    (cluster.cwd / "roots").write_text("not for alice\n")
    (cluster.cwd / "roots").chmod(0o600)
    (cluster.cwd / "shared").write_text("for all\n")
    for target, expected in ("shared", b"for all\n"), ("roots", None):
        try:
            os.seteuid(ALICE)
            _, tail = tail_of(
                cluster, f"ln -sf {target} out-{target}", streams=Streams(stdout=f"out-{target}")
            )
        finally:
            os.seteuid(0)
        assert (tail and tail.data) == expected
