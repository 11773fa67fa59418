"""Mixed jobs on a real cluster while things go wrong, and then an audit. Needs root, gcc and iproute2.

The seed fixes the jobs and the faults. How they meet is up to the machine.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

from tests.chaos import checks, faults, workload
from tests.chaos.site import DAEMONS, NODES, Site
from tests.harness import eventually

_BACKLOG = 150
"""The next round waits until the queue is shorter than this, so that faults fall all through the run."""
_PATIENCE = 300


def _queue(site):
    return site.ask("squeue", "-hr", "-o%i %j %T %r %N").splitlines()


def _administer(site, done):
    """Resumes the jobs that suspended themselves, and the nodes that a full disk drained."""
    while not done.wait(2):
        if jobs := site.run("squeue", "-h", "-tS", "-o%i").stdout.split():
            site.run("scontrol", "resume", ",".join(jobs))
        for line in site.run("sinfo", "-hR", "-o%N %E").stdout.splitlines():
            if "No space left" in line:
                site.run("scontrol", "update", f"NodeName={line.split()[0]}", "State=RESUME")


def _play(site, users, options):
    chance = Random(options.seed)
    actions, plan = workload.choose(chance, options.jobs - workload.RESIDENTS), faults.schedule(site, chance)
    users.settle_residents(chance)

    def after(seconds, action, subject, seed):
        time.sleep(seconds)
        action(subject, Random(seed))

    for number, chosen in enumerate(itertools.islice(plan, options.rounds)):
        print(time.strftime("%T"), f"round {number + 1}:", *(fault.__name__ for fault in chosen), flush=True)
        with ThreadPoolExecutor(2) as saboteurs, ThreadPoolExecutor(4) as people:
            work = [
                saboteurs.submit(after, chance.uniform(0.3, 1.5), each, site, chance.random())
                for each in chosen
            ]
            share = actions[number :: options.rounds]
            work += [
                people.submit(after, chance.uniform(0, 16 / len(share)), each, users, chance.random())
                for each in share
            ]
        for each in work:
            each.result()
        eventually(lambda: len(_queue(site)) < _BACKLOG, _PATIENCE, 0.5)


def _settle(check, seconds):
    """What it still finds after that long."""
    with suppress(AssertionError):
        eventually(lambda: not list(check()), seconds, 0.5)
    return list(check())


def _run(site, options):
    eventually(
        lambda: site.run("sinfo", "-h", "-tidle", "-o%D").stdout.strip() == str(len(NODES)), _PATIENCE, 0.5
    )
    users, done = workload.Users(site), threading.Event()
    threading.Thread(target=_administer, args=(site, done), daemon=True).start()
    _play(site, users, options)
    (site.work / "enough").touch()
    for name in DAEMONS:
        site.set_clock(name, 3600)
    problems = [f"still in the queue: {line}" for line in _settle(lambda: _queue(site), _PATIENCE / 2)]
    done.set()
    jobs = checks.history(site)
    print(
        f"{len(jobs)} jobs; attempts:", dict(Counter(row["State"] for rows in jobs.values() for row in rows))
    )
    print(f"{len(users.refusals)} submissions were refused, and tried again")
    problems += [*checks.each_job_ends_once(site, users, jobs), *checks.no_attempt_runs_twice(site)]
    problems += [*checks.usage_adds_up(site, jobs), *checks.every_port_is_free(site)]
    problems += _settle(lambda: checks.nothing_is_left(site), 30)
    cgroups = site.cgroups()
    assert cgroups, "the nodes have no cgroups"
    site.stop()
    problems += [f"cgroup {root} outlived its node" for root in cgroups if root.exists()]
    return [*problems, *checks.no_daemon_failed(site)]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument(
        "--rounds", type=int, default=64, help="each has a fault or two, and its share of the jobs"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--store", choices=("postgres", "sqlite"), default="postgres")
    parser.add_argument("--within", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.within:
        with Site(options.within, options.store) as site:
            site.start()
            problems = _run(site, options)
        print(*problems[:100], f"{len(problems)} problems", sep="\n")
        return bool(problems)
    root = tempfile.mkdtemp(prefix="batchyard-chaos-")
    os.chmod(root, 0o755)
    # The shell is the first process there: it reaps orphans, and its end takes everything with it.
    namespaces = (
        "unshare",
        "--mount-proc",
        "--net",
        "--pid",
        "--kill-child",
        "bash",
        "-c",
        '"$@"; exit',
        "-",
    )
    code = subprocess.call(
        [*namespaces, sys.executable, "-m", "tests.chaos", *sys.argv[1:], "--within", root]
    )
    if code:
        print(f"The logs and the jobs' trace are in {root}")
    else:
        shutil.rmtree(root)
    return code


sys.exit(main())
