import gzip

import pytest

from batchyard.cli.errors import LaunchError
from batchyard.cli.subcommands import _parser
from batchyard.model.manifest_reader import check_manifest
from batchyard.simulation import comparison, machine, swf
from batchyard.simulation.replay import replay
from tests.harness import manifest


def row(submitted, run, cpus, limit=-1, status=1, user=1, group=1, queue=-1):
    return f"1 {submitted} -1 {run} {cpus} -1 -1 -1 {limit} -1 {status} {user} {group} -1 {queue} -1 -1 -1"


def trace(*lines, cpus=4):
    return swf.parse([f"; MaxProcs: {cpus}", *lines])


def play(jobs, policy="fifo", **settings):
    cluster = check_manifest(manifest(**settings)) if settings else machine.of_trace(jobs)
    return replay(jobs, machine.with_policy(cluster, policy))


def times(schedule):
    return [(each.started, each.ended) for each in sorted(schedule.outcomes, key=lambda each: each.job.line)]


def simulate(*arguments):
    options = _parser().parse_args(["simulate", *map(str, arguments)])
    return options.run(options)


WIDE_SECOND = (row(0, 100, 2, 600), row(1, 50, 4, 600), row(2, 5, 2, 60))


@pytest.mark.parametrize("settings", [{}, {"nodes": 4, "cpus": 1}])
def test_fifo_keeps_a_small_job_behind_a_wide_one(settings):
    assert times(play(trace(*WIDE_SECOND), **settings)) == [(0, 100), (100, 150), (150, 155)]


def test_the_table_follows_the_definitions():
    [figures] = comparison.table({"fifo": play(trace(row(0, 7200, 4), row(0, 5, 2)))}).records()
    assert figures == {
        "Policy": "fifo",
        "Jobs": 2,
        "Slowdown": round((1 + 7205 / 10) / 2, 1),
        "Mean wait h": 1,
        "95% wait h": 2,
        "Longest wait h": 2,
        "Utilisation %": 100,
    }


def test_a_job_is_cut_at_its_limit_to_the_second_or_at_its_partitions():
    jobs = trace(row(0, 500, 1, limit=90), row(0, 500, 1))
    assert times(play(jobs)) == [(0, 90), (0, 500)]
    assert times(play(jobs, partitions=[{"name": "p", "nodeSets": ["n"], "maxTime": 2}])) == [
        (0, 90),
        (0, 120),
    ]


def test_a_queue_that_is_named_like_a_partition_goes_there():
    jobs = trace("; Queue: 1 short", row(0, 500, 1, queue=1), row(0, 500, 1, queue=2))
    partitions = [
        {"name": "long", "nodeSets": ["n"], "default": True},
        {"name": "short", "nodeSets": ["n"], "maxTime": 1},
    ]
    assert times(play(jobs, partitions=partitions)) == [(0, 60), (0, 500)]


def test_rows_that_cannot_run_are_counted_by_cause():
    bad = ("1 2 3", row(0, -1, 1, status=5), row(0, 0, 1), row(0, 9, -1), row(-5, 9, 1), row(0, "nan", 1))
    jobs = trace(*bad, row(0, 9, 1, status=2), row(0, 9, 99), row(0, 9, 1, limit=7200), row(5, 9, 1))
    assert jobs.omitted == {
        "not 18 numbers": [2, 7],
        "cancelled before its start": [3],
        "no run time": [4],
        "no processors": [5],
        "a number out of range": [6],
        "part of a job that has a row of its own": [8],
    }
    schedule = play(jobs, partitions=[{"name": "p", "nodeSets": ["n"], "maxTime": 60}])
    assert schedule.omitted == {"wider than the machine": [9], "waits for ever, for PartitionTimeLimit": [10]}
    assert times(schedule) == [(5, 14)]


def test_a_machine_larger_than_a_node_is_used_whole():
    assert times(play(trace(row(0, 9, 5000), row(0, 9, 1), cpus=5000))) == [(0, 9), (9, 18)]


def test_the_command_writes_schedules_that_it_can_read_and_a_page(tmp_path, capsys):
    given, page = tmp_path / "<b>.swf.gz", tmp_path / "page.html"
    given.write_bytes(gzip.compress("\r\n".join(["\ufeff; MaxNodes: 4", "", *WIDE_SECOND]).encode()))
    simulate(given, "--sched", "fifo", "--sched", "fifo:", "-o", tmp_path / "out.swf", "--chart", page)
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["fifo", "3", "6.4"]
    written = swf.read_trace(tmp_path / "out-fifo.swf")
    assert [job.text.split()[2] for job in written.jobs] == ["0", "99", "148"]
    assert written.number("MaxProcs") == 4
    assert "&lt;b&gt;.swf.gz" in page.read_text() and "Mean wait, by run time" in page.read_text()


@pytest.mark.parametrize(
    ("text", "arguments", "problem"),
    [
        (row(0, 9, 1), (), "needs a line `; MaxProcs: N`"),
        ("JobID|State", (), "no job in the Standard Workload Format; 1 row left out: not 18 numbers"),
        ("1" * 5000, (), "line 1 is longer than 4096"),
        (f"; MaxProcs: 1\n{row(0, 9, 2)}", (), "no job ran under .*wider than the machine"),
        (f"; MaxProcs: 1\n{row(0, 9, 1)}", ("--sched", "best"), "there is no sched plugin 'best'"),
        (f"; MaxProcs: 1\n{row(0, 9, 1)}", ("--sched", "fifo:x"), "expected OPTION=VALUE"),
        (f"; MaxProcs: 1\n{row(0, 9, 1)}", ("-o", "t.swf"), "is the trace itself"),
        (f"; MaxProcs: 1\n{row(0, 9, 1)}", ("--sched", "backfill:x=1"), "unknown field `x`"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, monkeypatch, text, arguments, problem):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.swf").write_text(text)
    with pytest.raises(LaunchError, match=problem):
        simulate("t.swf", *arguments)


def test_fair_share_lets_another_group_pass_one_that_has_had_the_machine():
    jobs = trace(row(0, 3600, 4), row(1, 100, 4), row(2, 100, 4, user=2, group=2))
    assert times(play(jobs, nodes=1, cpus=4))[1:] == [(3600, 3700), (3700, 3800)]
    fair = {"weights": {"fairShare": 1000}}
    assert times(play(jobs, nodes=1, cpus=4, priority=fair))[1:] == [(3700, 3800), (3600, 3700)]


@pytest.mark.parametrize(
    ("mode", "victim"), [("suspend", (0, 1100)), ("requeue", (150, 1150)), ("cancel", None)]
)
def test_a_preempted_job_goes_on_or_begins_again_or_is_lost(mode, victim):
    jobs = trace("; Queue: 1 urgent", row(0, 1000, 4), row(50, 100, 4, queue=1))
    tiers = [{"name": "low", "default": True}, {"name": "urgent", "priorityTier": 2}]
    partitions = [each | {"nodeSets": ["n"], "defaultMemoryPerCpu": "1Mi"} for each in tiers]
    schedule = play(
        jobs, nodes=1, cpus=4, partitions=partitions, preemption={"by": "partition", "mode": mode}
    )
    assert times(schedule) == [*filter(None, [victim]), (50, 150)]
    assert schedule.omitted == ({} if victim else {"cancelled by the policy": [3]})


def test_jobs_that_take_turns_share_the_time():
    partition = {"name": "p", "nodeSets": ["n"], "oversubscribe": 2, "defaultMemoryPerCpu": "1Mi"}
    first, second = times(
        play(trace(row(0, 300, 4), row(0, 300, 4)), nodes=1, cpus=4, partitions=[partition])
    )
    assert second[0] <= 30 and first[1] > 500 and max(first[1], second[1]) == 600


def test_backfill_goes_by_limits_and_not_by_run_times():
    assert times(play(trace(*WIDE_SECOND), "backfill:reservations=1"))[2] == (2, 7)
    modest = (*WIDE_SECOND[:2], row(2, 5, 2, 6000))
    assert times(play(trace(*modest), "backfill:reservations=1"))[2] == (150, 155)
