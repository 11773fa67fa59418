"""sdiag: how busy the dispatcher and its scheduler are, under the labels that exporters read."""

import time
from collections.abc import Callable, Iterator

from batchyard.model.diagnosis import Calls, Diagnosis, Passes
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.times import Clock
from batchyard.transport.requests import GetDiagnosis, ResetDiagnosis

OPTIONS = OptionTable(
    "sdiag",
    "sdiag [OPTIONS]",
    [
        Option("all", "a", help="Everything, as without it."),
        CLUSTERS,
        Option("reset", "r", help="Start counting again. For administrators."),
        Option("sort-by-id", "i", help="Order requests by their number."),
        Option("sort-by-time", "t", help="Order requests by their total time."),
        Option("sort-by-time2", "T", help="Order requests by their mean time."),
        *standard_options(),
    ],
)
_Row = tuple[str, int, Calls]
_ORDERS: dict[str, Callable[[_Row], float]] = {
    "sort-by-id": lambda row: row[1],
    "sort-by-time": lambda row: -row[2].seconds,
    "sort-by-time2": lambda row: -row[2].seconds / row[2].count,
}
_NOT_FAILED = ("completed", "cancelled", "submitted", "started", "pending", "preempted", "requeued")
_UNDER_WAY = ("configuring", "running", "completing", "suspended")


async def run(session: Session) -> int:
    parsed = await OPTIONS.read(session)
    if parsed is None:
        return 0
    options = dict(parsed[0])
    if parsed[1]:
        raise CommandError(f"sdiag: error: Unrecognized option: {parsed[1][0]}")
    if "reset" in options:
        await session.call(ResetDiagnosis())
        session.out("Reset scheduling statistics\n")
        return 0
    order = next((key for name, key in _ORDERS.items() if name in options), lambda row: -row[2].count)
    lines = _lines(await session.call(GetDiagnosis()), Clock(session.environment), order)
    session.out("".join(f"{line}\n" for line in lines))
    return 0


def _micro(seconds: float) -> int:
    return round(seconds * 1e6)


def _lines(found: Diagnosis, clock: Clock, order: Callable[[_Row], float]) -> Iterator[str]:
    def moment(seconds: float) -> str:
        return f"{clock.local(int(seconds)):%a %b %d %H:%M:%S %Y} ({int(seconds)})"

    now, jobs, main, backfill = time.time(), found.jobs, found.main, found.backfill
    yield from (
        "*" * 55,
        f"sdiag output at {moment(now)}",
        f"Data since      {moment(found.since)}",
        "*" * 55,
    )
    # One thread serves everything, and the job table is the accounting record, so nothing queues for it.
    yield from ("Server thread count:  1", "Agent queue size:     0", "Agent count:          0")
    yield from ("Agent thread count:   0", "DBD Agent queue size: 0", "")
    yield f"Jobs submitted: {jobs['submitted']}"
    yield f"Jobs started:   {jobs['started']}"
    yield f"Jobs completed: {jobs.get('completed', 0)}"
    yield f"Jobs canceled:  {jobs.get('cancelled', 0)}"
    yield f"Jobs failed:    {sum(n for name, n in jobs.items() if name not in _NOT_FAILED + _UNDER_WAY)}"
    yield from ("", f"Job states ts:  {moment(now)}", f"Jobs pending:   {jobs['pending']}")
    yield f"Jobs running:   {jobs['running'] + jobs['configuring']}"
    yield from ("", "Main schedule statistics (microseconds):")
    yield f"\tLast cycle:   {_micro(main.last_seconds)}"
    yield f"\tMax cycle:    {_micro(main.most_seconds)}"
    yield f"\tTotal cycles: {main.total}"
    yield f"\tMean cycle:   {_micro(_mean(main, main.seconds))}"
    yield f"\tMean depth cycle:  {_mean(main, main.depths):.0f}"
    yield f"\tCycles per minute: {main.total / max(1, (now - found.since) / 60):.0f}"
    yield from (f"\tLast queue length: {main.last_queue}", "", "Backfilling stats")
    yield f"\tTotal backfilled jobs (since last slurm start): {found.backfilled_ever}"
    yield f"\tTotal backfilled jobs (since last stats cycle start): {found.backfilled}"
    yield "\tTotal backfilled heterogeneous job components: 0"
    yield f"\tTotal cycles: {backfill.total}"
    yield f"\tLast cycle when: {moment(backfill.last_began) if backfill.total else 'N/A'}"
    yield f"\tLast cycle: {_micro(backfill.last_seconds)}"
    yield f"\tMax cycle:  {_micro(backfill.most_seconds)}"
    yield f"\tMean cycle: {_micro(_mean(backfill, backfill.seconds))}"
    yield f"\tLast depth cycle: {backfill.last_depth}"
    yield f"\tDepth Mean: {_mean(backfill, backfill.depths):.0f}"
    yield f"\tLast queue length: {backfill.last_queue}"
    yield f"\tQueue length mean: {_mean(backfill, backfill.queues):.0f}"
    for title, rows, widths in ("message type", found.by_kind, (40, 5)), ("user", found.by_user, (16, 8)):
        yield from ("", f"Remote Procedure Call statistics by {title}")
        for name, number, calls in sorted(rows, key=order):
            yield (
                f"\t{name:<{widths[0]}}({number:>{widths[1]}}) count:{calls.count:<6} "
                f"ave_time:{_micro(calls.seconds / calls.count):<6} total_time:{_micro(calls.seconds)}"
            )


def _mean(passes: Passes, total: float) -> float:
    return total / max(1, passes.total)
