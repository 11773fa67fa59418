"""The reports of jobs by their size."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from batchyard.model.accounts import Tree
from batchyard.model.statements import SizeQuery, Statement
from batchyard.model.usage import ROOT
from batchyard.slurm.accounting.cluster_reports import node_names
from batchyard.slurm.accounting.layout import Column
from batchyard.slurm.accounting.sheet import Sheet, percentage
from batchyard.slurm.accounting.terms import number
from batchyard.slurm.reports.table import check_size
from batchyard.slurm.session import CommandError

_GROUPING = ("50", "250", "500", "1000")


@dataclass(slots=True)
class _Line:
    cluster: str
    label: str
    amounts: list[int]
    cluster_total: int


def _labels(sheet: Sheet, statement: Statement, by_account: bool) -> dict[str, str]:
    """The line that each account's jobs count in. One that is left out has none."""
    charged, terms = {size.account for size in statement.sizes}, sheet.terms
    tree = Tree(statement.roster.associations, charged)
    named = [name if name in charged else name.lower() for name in terms.list("accounts")]
    if "flatview" in terms:
        return {account: account for account in named or charged}
    tops = set(named or [ROOT])
    if "acctasparent" in terms and by_account:
        tops = {child for top in tops for child in tree.children.get(top, ())}
    # From the top down, so that an account counts in the nearest line above it.
    return {account: top for top in tree.walk() if top in tops for account in tree.walk(top)}


def _bins(sheet: Sheet, statements: Sequence[Statement]) -> tuple[list[int], list[str]]:
    """The least size of each column but the first, and all their names."""
    grouping = sheet.terms.list("grouping", lower=True) or _GROUPING
    if grouping == ("individual",):
        sizes = sorted({size.size for statement in statements for size in statement.sizes})
        return sizes[1:], list(map(str, sizes))
    bounds = sorted({number("Grouping", text) for text in grouping} - {0})
    return bounds, [
        *(f"{low}-{high - 1}" for low, high in pairwise([0, *bounds])),
        f">= {max(bounds, default=0)}",
    ]


async def sizes(sheet: Sheet, *, by_account: bool = False, by_wckey: bool = False) -> None:
    terms, unit, counting = sheet.terms, sheet.unit, "printjobcount" in sheet.terms
    if len(sheet.asked_tres) > 1 or "all" in sheet.asked_tres:
        raise CommandError(
            " Job report only supports a single --tres type.\n Generate a separate report for each TRES type."
        )
    tres = sheet.asked_tres[0] if sheet.asked_tres else "cpu"
    gids = tuple(number("GID", text) for text in terms.list("gid"))
    query = SizeQuery(
        tres, terms.list("users"), terms.list("partitions"), node_names(sheet), gids, terms.list("jobs")
    )
    statements = await sheet.fetch(roster=True, sizes=query)
    if not any(size.size for statement in statements for size in statement.sizes):
        sheet.tres(statements)
    bounds, titles = _bins(sheet, statements)
    check_size("sreport", len(titles), ())

    lines, keys = [], set(terms.list("wckeys"))
    for statement in statements:
        labels, table = _labels(sheet, statement, by_account), dict[str, list[int]]()
        for size in statement.sizes:
            if size.account in labels and (not keys or size.wckey in keys):
                label = ":".join([labels[size.account]] * by_account + [size.wckey] * by_wckey)
                row = table.setdefault(label, [0] * len(titles))
                row[bisect_right(bounds, size.size)] += size.jobs if counting else size.seconds
        total = sum(map(sum, table.values()))
        lines += [_Line(statement.cluster, label, row, total) for label, row in sorted(table.items())]

    def group(place: int, title: str) -> Column[_Line]:
        def cell(line: _Line) -> object:
            return line.amounts[place] if counting else unit(line.amounts[place], sum(line.amounts))

        header = f"{title} {'TRES' if sheet.asked_tres else 'CPUs'}"
        return Column(header, 20 if unit.both and not counting else 13, cell, whole=True)

    name = "Account" if by_account else "Wckey"
    known: dict[str, Column[_Line]] = {
        "C|luster": Column("Cluster", 9, lambda line: line.cluster),
        f"{name[0]}|{name[1:]}s": Column(
            name, -20 if by_account and by_wckey else 9, lambda line: line.label
        ),
    }
    columns = [*sheet.columns(known, f"Cluster,{name}"), *(group(*each) for each in enumerate(titles))]
    columns.append(Column("% of cluster", 12, lambda line: percentage(sum(line.amounts), line.cluster_total)))
    notes = [f"TRES type is {tres}"] * bool(sheet.asked_tres)
    notes.append("Units are in number of jobs ran" if counting else f"Time reported in {unit.name}")
    await sheet.print("Job Sizes" if by_account else "Job Sizes by Wckey", notes, columns, lines)
