"""Checks a batch script, and reads its #SBATCH lines."""

import codecs
import os
import re

from batchyard.slurm.session import CommandError
from batchyard.slurm.submit import foreign
from batchyard.slurm.submit.job import NO_HETEROGENEOUS_JOBS
from batchyard.slurm.submit.settings import Settings
from batchyard.slurm.submit.table import SBATCH

# Directives end at the first line that is neither blank nor a comment.
_FIRST_COMMAND = re.compile(rb"^[^\S\n]*[^\s#]", re.MULTILINE)
_DIRECTIVE = re.compile(r"^#(SBATCH|SLURM|PBS|BSUB)(.*)", re.MULTILINE)
_PIECE = re.compile(
    r"""(?P<blank>\s+) | (?P<comment>\#) | \\(\S?) | ([^\s\#\\"']+)
      | "([^"\\]*(?:\\.[^"\\]*)*)" | '([^'\\]*(?:\\.[^'\\]*)*)' | (?P<open>.)""",
    re.ASCII | re.VERBOSE,
)
_MAX_DIRECTIVE_WORDS = 10_000


def check(settings: Settings, script: bytes) -> None:
    if not script:
        raise settings.error("Batch script is empty!")
    if script.isspace():
        raise settings.error("Batch script contains only whitespace!")
    if not script.startswith(b"#!"):
        marked = script.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        raise settings.error(
            *["Batch script begins with a byte order mark; save it as plain UTF-8."] * marked,
            "This does not look like a batch script.  The first",
            "line must start with #! followed by the path to an interpreter.",
            "For instance: #!/bin/sh",
        )
    if b"\0" in script:
        raise settings.error(
            "The Slurm controller does not allow scripts that", r"contain a NULL character '\0'."
        )
    if b"\r\n" in script or b"\r" in script[:256].partition(b"\n")[0]:
        raise settings.error(
            r"Batch script contains DOS line breaks (\r\n)", r"instead of expected UNIX line breaks (\n)."
        )


def directives(
    settings: Settings, script: bytes, name: str, *, ignore_foreign: bool
) -> list[tuple[str, str]]:
    """The options of the script, with those of #PBS and #BSUB lines first."""
    command = _FIRST_COMMAND.search(script)
    text = os.fsdecode(script[: command.start()] if command else script)
    words: dict[str, list[str]] = {"SBATCH": [], "PBS": [], "BSUB": []}
    for match in _DIRECTIVE.finditer(text):
        kind = match[1].replace("SLURM", "SBATCH")
        if kind == "SBATCH" or match[2].lstrip().startswith("-"):
            try:
                _split(match[2], words[kind])
            except ValueError as error:
                line = text.count("\n", 0, match.start()) + 1
                raise CommandError(f"sbatch: fatal: {name}: line {line}: {error}") from None
    if {"hetjob", "packjob"} & set(words["SBATCH"]):
        raise settings.error(NO_HETEROGENEOUS_JOBS)
    found, strays = SBATCH.parse(words["SBATCH"], stop_at_operand=True)
    if strays:
        raise settings.error(
            *_likely_cause(found, strays[0]),
            f"Invalid directive found in batch script: {strays[0]}",
            exit_code=255,
        )
    if any(option == "wrap" for option, _ in found):
        raise settings.error("--wrap is not supported in a directive: put the command in the script")
    if ignore_foreign or ("ignore-pbs", "") in found:
        return found
    try:
        return foreign.from_pbs(words["PBS"]) + foreign.from_bsub(words["BSUB"]) + found
    except ValueError as error:
        raise settings.error(f"{error}; write it as #SBATCH, or give --ignore-pbs") from None


def _likely_cause(found: list[tuple[str, str]], stray: str) -> list[str]:
    if stray.startswith(tuple("\u2010\u2011\u2012\u2013\u2014\u2212")):
        return ["A directive has a typographic dash where it needs - or --"]
    if stray.startswith("=") or (found and found[-1][1] == "="):
        return ["A directive may have no blanks around its ="]
    return []


def _split(line: str, words: list[str]) -> None:
    """Like a shell, except that a # within a word starts a comment too."""
    word: list[str] | None = None
    for piece in _PIECE.finditer(line):
        if piece["comment"] or len(words) > _MAX_DIRECTIVE_WORDS:
            break
        if piece["open"]:
            raise ValueError(f"Unmatched `{piece[0]}` in [{line[max(piece.start() - 1, 0) :][:80]}]")
        if piece["blank"]:
            words += [] if word is None else ["".join(word)]
            word = None
        else:
            word = word or []
            word.append(re.sub(r"\\(.)", r"\1", piece[piece.lastindex or 0]))
    words += [] if word is None else ["".join(word)]
    if len(words) > _MAX_DIRECTIVE_WORDS:
        raise ValueError(f"directives may have at most {_MAX_DIRECTIVE_WORDS} words")
