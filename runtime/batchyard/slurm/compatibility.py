"""Writes the option tables of docs/compatibility.md from the tables that the commands use."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from batchyard.slurm.accounting import sacctmgr, sreport
from batchyard.slurm.control import scancel, scontrol, update
from batchyard.slurm.interactive import sbcast
from batchyard.slurm.options import Option, OptionTable
from batchyard.slurm.profile_options import SH5UTIL
from batchyard.slurm.reports import sacct, sdiag, sinfo, sprio, squeue, sshare, sstat
from batchyard.slurm.submit.table import SALLOC, SBATCH, SRUN

MARKER = "<!-- The rest is generated: python -m batchyard.slurm.compatibility docs/compatibility.md -->\n"


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    titles = list(header)
    for cells in (titles, ["---"] * len(titles), *rows):
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    yield ""


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _section(*tables: OptionTable) -> Iterator[str]:
    """Commands that share an option share its row."""
    users: dict[tuple[str, str, str], dict[str, Option]] = {}
    for table in tables:
        for option in table.options:
            users.setdefault((option.name, option.support, option.help), {})[table.command] = option
    rows = []
    for (_, support, text), options in sorted(users.items()):
        spellings = dict.fromkeys(option.spelling.strip() for option in options.values())
        variables = dict.fromkeys(name for option in options.values() for name in option.variables)
        scope = "" if len(options) == len(tables) else f" ({', '.join(options)})"
        note = f"{text[0].upper()}{text[1:]}." if support == "refused" else text
        rows.append((_code(spellings) + scope, support, note, _code(variables)))
    yield f"## {', '.join(table.command for table in tables)}\n"
    yield from _table(("Option", "Support", "Notes", "Variables"), rows)


def _scontrol_verbs() -> Iterator[str]:
    def whole(entries: Iterable[str]) -> str:
        return _code(sorted(entry.replace("|", "") for entry in entries))

    rows = ((whole([f"{verb} {form}".strip()]), text) for verb, (_, _, form, text) in scontrol.VERBS.items())
    yield from _table(("Command", "Notes"), rows)
    yield f"`update` sets a job's {whole(update.JOB_FIELDS)}. `Priority=0` holds it.\n"
    yield f"Refused commands: {whole(scontrol.REFUSED_VERBS)}.\n"
    yield f"Refused by `show`: {whole(scontrol.REFUSED_ENTITIES)}.\n"


def refreshed(page: str) -> str:
    lines = [*_section(SBATCH, SRUN, SALLOC), *_section(scancel.OPTIONS), *_section(scontrol.OPTIONS)]
    lines += _scontrol_verbs()
    for command in squeue, sinfo, sacct, sstat, sprio, sshare, sdiag, sacctmgr, sreport, sbcast:
        lines += _section(command.OPTIONS)
    lines += _section(SH5UTIL)
    return page.partition(MARKER)[0] + MARKER + "\n" + "\n".join(lines)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(refreshed(path.read_text()))
