"""Replays SWF traces under each scheduler plugin, and prints its figures and the CPU time that it took."""

import argparse
import time
from pathlib import Path

from batchyard.simulation import comparison, machine, swf
from batchyard.simulation.replay import replay

POLICIES = ("fifo", "backfill:reservations=1", "backfill", "responsive")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.policies", description=__doc__)
    parser.add_argument("traces", type=Path, nargs="+", metavar="TRACE")
    parser.add_argument("--sched", action="append", help=f"default: {', '.join(POLICIES)}")
    parser.add_argument("--pace", type=float, default=1, help="multiplies the times between submissions")
    options = parser.parse_args()
    for path in options.traces:
        trace, schedules, seconds = swf.read_trace(path), {}, []
        trace.jobs = [job._replace(submitted=int(job.submitted * options.pace)) for job in trace.jobs]
        for policy in options.sched or POLICIES:
            began = time.process_time()
            schedules[policy] = replay(trace, machine.with_policy(machine.of_trace(trace), policy))
            seconds.append(round(time.process_time() - began, 1))
        table = comparison.table(schedules)
        rows = [(*row, spent) for row, spent in zip(table.rows, seconds, strict=True)]
        print(f"\n{path.name}\n")
        for cells in ((*table.header, "CPU s"), ["---"] * len(rows[0]), *rows):
            print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
