"""What must hold after a chaos run. Each check yields the problems that it finds."""

import os
import re
import sys
from collections import Counter, defaultdict
from contextlib import suppress

import psutil

from tests.chaos.site import DAEMONS, NODES, PORTS, SHEPHERD, system

_FIELDS = ("JobIDRaw", "JobID", "JobName", "UID", "State", "ExitCode", "CPUTimeRAW")
_REQUEUED = ("REQUEUED", "NODE_FAIL", "PREEMPTED")
_PERIOD = ("now-3days", "now+3days")


def history(site):
    """Each job's rows, one for each attempt. Asked for by id, since a period omits jobs never eligible."""
    rows, after_all = defaultdict(list), site.ask("sbatch", "--parsable", "--hold", "--wrap=true").strip()
    site.ask("scancel", after_all)
    ids = ",".join(map(str, range(1, int(after_all))))
    for line in site.ask("sacct", "-aDXnP", f"-j{ids}", f"-o{','.join(_FIELDS)}").splitlines():
        row = dict(zip(_FIELDS, line.split("|"), strict=True))
        rows[row["JobID"]].append(row | {"State": row["State"].split()[0]})
    return rows


def _traces(site):
    traces = defaultdict(list)
    for line in (site.work / "trace").read_text().splitlines():
        job, attempt, what = line.split(" ", 2)
        traces[job].append((int(attempt), what))
    return traces


def each_job_ends_once(site, users, jobs):
    found, traces = Counter(rows[0]["JobName"] for rows in jobs.values()), _traces(site)
    for name in found.keys() - users.acknowledged.keys() - users.doubtful:
        yield f"{name} was refused, yet exists"
    for name, told in users.acknowledged.items():
        if found[name] != told.tasks:
            yield f"{name} was acknowledged with {told.tasks} jobs, and has {found[name]}"
    for id, (*earlier, last) in jobs.items():
        told, trace = users.acknowledged.get(last["JobName"]), traces[last["JobIDRaw"]]
        story = f"{last}, after {[row['State'] for row in earlier]}, noted {trace[-6:]}"
        if any(row["State"] not in _REQUEUED for row in earlier):
            yield f"more than one final state: {story}"
        if told and (last["State"] not in told.outcomes or told.id != int(id.partition("_")[0])):
            yield f"not {told}: {story}"
        if any(int(row["CPUTimeRAW"]) < 0 for row in jobs[id]):
            yield f"negative usage: {story}"
        if told and trace and not told.may_run:
            yield f"ran against its dependency: {story}"
        code = last["ExitCode"].removesuffix(":0")
        if last["State"] != "CANCELLED" and (len(earlier), f"end {code}") not in trace:
            yield f"its script did not end so: {story}"


def no_attempt_runs_twice(site):
    for job, trace in _traces(site).items():
        attempts = [attempt for attempt, _ in trace]
        if attempts != sorted(attempts):
            yield f"attempts of {job} ran at the same time: {trace}"
        for (attempt, what), count in Counter(trace).items():
            if (count > 1 and what != "tick") or what.startswith("garbled"):
                yield f"attempt {attempt} of {job} noted {what!r} {count} times"


def usage_adds_up(site, jobs):
    """Both as the reports sum it for themselves, and once the rollup has been over those hours."""
    total = sum(int(row["CPUTimeRAW"]) for rows in jobs.values() for row in rows)
    for name in DAEMONS:
        site.set_clock(name, 3 * 3600)
    for when in ("before", "after"):
        report = (
            "cluster",
            "AccountUtilizationByUser",
            f"start={_PERIOD[0]}",
            f"end={_PERIOD[1]}",
            "format=Login,Used",
        )
        lines = [
            line.split("|") for line in site.ask("sreport", "-nP", "-t", "seconds", *report).splitlines()
        ]
        if (used := sum(int(seconds) for login, seconds in lines if login)) != total or not total:
            yield f"{when} the rollup, sreport has {used} CPU-seconds, and the jobs' rows {total}"
        if when == "before":
            system(
                *site.at_time_of("rollup"),
                sys.executable,
                "-Pm",
                "batchyard.rollup",
                "--database",
                site.database,
                "--own",
                "--once",
            )


def every_port_is_free(site):
    result = site.run("srun", f"-N{len(NODES)}", f"--resv-ports={PORTS}", "--immediate=60", "true")
    if result.returncode:
        yield f"a step cannot have every port: {result.stderr}"


def nothing_is_left(site):
    daemons = {process.pid for process in site.processes.values()} | {1, os.getpid()}
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess):
            if process.pid in daemons or process.name() == "postgres":
                continue
            is_shepherds_parent = process.ppid() in daemons - {1} and SHEPHERD in process.cmdline()
            if not is_shepherds_parent:
                yield f"process {process.pid} ({process.status()}): {process.cmdline()}"
    yield from (f"cgroup {group}" for root in site.cgroups() for group in root.glob("*/"))
    for pattern in ("*/jobs/*", "*/scripts/*", "*/shepherds/*"):
        yield from (f"spool file {path}" for path in site.folder.spool.glob(pattern))
    yield from (f"TMPDIR {path}" for path in site.scratch.iterdir())
    for node in NODES:
        if len(listening := system(*site.on(node), "ss", "-Hltn").splitlines()) != 1:
            yield f"{node} listens on {listening}"


def no_daemon_failed(site):
    yield from site.crashes
    for name in DAEMONS:
        log = site.folder.log(name).read_text()
        for last_line in set(re.findall(r"^Traceback.*\n(?: .*\n)*(.*)", log, re.MULTILINE)):
            yield f"a traceback in the log of {name}: {last_line}"
