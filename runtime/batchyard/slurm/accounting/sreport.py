"""sreport: usage over a period."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from batchyard.slurm.accounting import cluster_reports, usage_reports
from batchyard.slurm.accounting.layout import STYLE_OPTIONS
from batchyard.slurm.accounting.sheet import Sheet
from batchyard.slurm.accounting.size_reports import sizes
from batchyard.slurm.accounting.terms import Terms
from batchyard.slurm.control.words import keyword
from batchyard.slurm.options import SLURM_VERSION, Option, OptionTable, standard_options
from batchyard.slurm.session import CommandError, Session

OPTIONS = OptionTable(
    "sreport",
    "sreport [OPTIONS] cluster|job|reservation|user REPORT [Start=TIME] [End=TIME] [KEY=VALUE...]",
    [
        Option("all_clusters", "a", help="Every cluster in the database, imported ones too."),
        Option(
            "cluster", "M", "NAMES", "These clusters.", aliases=("clusters",), variables=("SREPORT_CLUSTER",)
        ),
        Option("time", "t", "UNIT", "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer."),
        Option(
            "tres", "T", "NAMES", "These resources instead of CPUs, or `all`.", variables=("SREPORT_TRES",)
        ),
        *STYLE_OPTIONS,
        Option("local", help="There are no federations.", support="hint"),
        Option("federation", help="There are no federations.", support="hint"),
        *standard_options(help_short="h"),
    ],
)


@dataclass(frozen=True)
class Report:
    make: Callable[[Sheet], Awaitable[None]]
    keys: str = ""
    flags: str = ""


_PAYERS = "a|ccounts u|sers"
_KEYS = "w|ckeys u|sers"
_JOBS = f"{_PAYERS} w|ckeys gi|d g|rouping j|obs n|odes p|artitions"
_SIZES = "acct|asparent fl|atview pr|intjobcount"
REPORTS = {
    "cl|uster": {
        "Ac|countUtilizationByUser": Report(usage_reports.account_by_user, _PAYERS, "t|ree"),
        "UserUtilizationByA|ccount": Report(usage_reports.user_by_account, _PAYERS),
        "UserUtilizationByW|ckey": Report(usage_reports.user_by_wckey, _KEYS),
        "Ut|ilization": Report(cluster_reports.utilization),
        "W|CKeyUtilizationByUser": Report(usage_reports.wckey_by_user, _KEYS),
    },
    "j|ob": {
        "S|izesByAccount": Report(partial(sizes, by_account=True), _JOBS, _SIZES),
        "SizesByAccountA|ndWcKey": Report(partial(sizes, by_account=True, by_wckey=True), _JOBS, _SIZES),
        "SizesByW|ckey": Report(partial(sizes, by_wckey=True), _JOBS, _SIZES),
    },
    "r|eservation": {"U|tilization": Report(cluster_reports.reservations, "na|mes no|des")},
    "u|ser": {"T|opUsage": Report(usage_reports.top_users, f"{_PAYERS} t|opcount", "g|roup")},
}
# Slurm takes these as they are, though they are no abbreviations.
_SHORT = {"ua": "UserUtilizationByAccount", "uw": "UserUtilizationByWckey"}


def _find(words: list[str]) -> Report:
    reports = next((reports for kind, reports in REPORTS.items() if keyword(words[0], [kind])), None)
    if reports is None:
        raise CommandError(f"invalid keyword: {words[0]}")
    if len(words) < 2:
        raise CommandError(f"too few arguments for keyword:{words[0]}")
    word = _SHORT.get(words[1].lower(), words[1])
    for name, report in reports.items():
        if keyword(word, [name]):
            return report
    names = ", ".join(f'"{name.replace("|", "")}"' for name in reports)
    raise CommandError(f"Not valid report {words[1]}\nValid {words[0]} reports are, {names}")


async def run(session: Session) -> int:
    # Not `read`: other clusters than this one may have been imported.
    found, words = OPTIONS.parse(session.arguments)
    if OPTIONS.answer(session, found):
        return 0
    if not words:
        raise CommandError(f"sreport: error: there is no interactive mode.\nUsage: {OPTIONS.usage}")
    if verb := keyword(words[0], ("h|elp", "vers|ion")):
        session.out(OPTIONS.help() if verb == "help" else f"slurm {SLURM_VERSION}\n")
        return 0
    report = _find(words)
    terms = Terms(words[2:], f"s|tart e|nd f|ormat c|lusters {report.keys}", f"all|_clusters {report.flags}")
    await report.make(Sheet(session, OPTIONS.from_environment(session.environment) + found, terms))
    return 0
