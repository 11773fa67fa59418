"""`batchyard simulate`: replays a trace under each policy, and writes the schedules and their comparison."""

import argparse
import re
import sys
from pathlib import Path

from batchyard.cli.errors import LaunchError
from batchyard.cli.reports import deliver
from batchyard.model.limits import MAX_MANIFEST_BYTES
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError, read_manifest
from batchyard.pages.tables import Table
from batchyard.plugins.registry import PluginError
from batchyard.simulation import comparison, machine, swf
from batchyard.simulation.replay import Schedule, replay


def run(options: argparse.Namespace) -> None:
    try:
        _compare(options)
    except (swf.TraceError, PluginError) as error:
        raise LaunchError(str(error)) from None


def _compare(options: argparse.Namespace) -> None:
    trace = swf.read_trace(options.trace)
    cluster = _manifest(options.file) if options.file else machine.of_trace(trace)
    policies = options.sched or [cluster.spec.scheduler.plugin]
    manifests = {policy: machine.with_policy(cluster, policy) for policy in policies}
    outputs = {policy: _output(options.output, policy, len(manifests)) for policy in policies}
    for output in filter(None, (*outputs.values(), options.chart and Path(options.chart))):
        if output.exists() and output.samefile(options.trace):
            raise LaunchError(f"{output} is the trace itself; write to another file")
    notes = list(swf.said(trace.omitted))
    schedules: dict[str, Schedule] = {}
    for policy, manifest in manifests.items():
        schedule = schedules[policy] = replay(trace, manifest)
        notes += swf.said(schedule.omitted)
        if not schedule.outcomes:
            raise LaunchError("; ".join([f"no job ran under {policy}", *notes]))
        if output := outputs[policy]:
            note = f"Replayed by Batchyard with the scheduler {policy}"
            swf.write_schedule(output, trace, schedule.cpus, note, schedule.outcomes)
            print(f"Wrote {output}", file=sys.stderr)
    notes = list(dict.fromkeys(notes))
    for note in notes:
        print(note, file=sys.stderr)
    _print(comparison.table(schedules))
    if options.chart:
        deliver(comparison.page(options.trace.name, schedules, notes), options.chart)


def _manifest(path: Path) -> BatchCluster:
    with path.open("rb") as file:
        try:
            return read_manifest(file.read(MAX_MANIFEST_BYTES + 1))
        except ManifestError as error:
            raise LaunchError(f"{path}: {error}") from None


def _output(given: Path | None, policy: str, policies: int) -> Path | None:
    if given is None or policies == 1:
        return given
    stem, dot, suffixes = given.name.partition(".")
    return given.with_name(f"{stem}-{re.sub(r'[^A-Za-z0-9_.]+', '-', policy)}{dot}{suffixes}")


def _print(table: Table) -> None:
    rows = [[str(cell) for cell in row] for row in (table.header, *table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")
