"""Option tables, and the getopt-style parser that every command shares.

`--help` and the compatibility page are generated from the same tables.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from batchyard.slurm.session import CommandError, Session

SLURM_VERSION = "22.05.8"
"""Open MPI and ReFrame choose their srun options by this."""


@dataclass(frozen=True)
class Option:
    name: str
    short: str = ""
    value: str = ""
    """The placeholder for its value; none for a flag."""
    help: str = ""
    """What it does or, for a refused option, why it is refused."""
    optional: bool = False
    """The value may be left out, and so must be attached."""
    aliases: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Environment variables that set it."""
    support: Literal["works", "hint", "refused"] = "works"

    @property
    def spelling(self) -> str:
        value = self.value and (f"[={self.value}]" if self.optional else f"={self.value}")
        return f"{f'-{self.short},' if self.short else '   '} --{self.name}{value}"


def standard_options(*, help_short: str = "", usage_short: str = "") -> list[Option]:
    """What every command has, and `OptionTable.read` answers."""
    return [
        Option("help", help_short, help="Show this list."),
        Option("usage", usage_short, help="Show the form of the command."),
        Option("version", "V", help="Show the version of Slurm that this command follows."),
    ]


CLUSTERS = Option(
    "clusters",
    "M",
    "NAMES",
    "This cluster's name, or `all`.",
    aliases=("cluster",),
    variables=("SLURM_CLUSTERS",),
)


async def check_clusters(session: Session, names: str) -> None:
    own = await session.cluster_name()
    if names and not {own.lower(), "all", "-1"} & set(names.lower().split(",")):
        raise CommandError(
            f"{session.command}: error: No cluster '{names}' known by database.\n"
            f"{session.command}: error: '{names}' can't be reached now, or it is an invalid entry for "
            f"--cluster.  This cluster is '{own}'."
        )


class OptionTable:
    def __init__(self, command: str, usage: str, options: Iterable[Option], *, usage_exit: int = 1) -> None:
        self.command = command
        self.usage = usage
        self.options = tuple(options)
        self._usage_exit = usage_exit
        self._long = {name: option for option in self.options for name in (option.name, *option.aliases)}
        self._short = {option.short: option for option in self.options if option.short}
        self._variables = {name: option for option in self.options for name in option.variables}

    async def read(
        self, session: Session, *, stop_at_operand: bool = False
    ) -> tuple[list[tuple[str, str]], list[str]] | None:
        """As `parse`, with the options that variables set coming first and --clusters checked.

        None if it has answered --help, --usage or --version.
        """
        found, operands = self.parse(session.arguments, stop_at_operand=stop_at_operand)
        if self.answer(session, found):
            return None
        found = self.from_environment(session.environment) + found
        if names := dict(found).get("clusters"):
            await check_clusters(session, names)
        return found, operands

    def answer(self, session: Session, found: Iterable[tuple[str, str]]) -> bool:
        for name, _ in found:
            if name == "help":
                session.out(self.help())
            elif name == "usage":
                session.out(f"Usage: {self.usage}\n")
            elif name == "version":
                session.out(f"slurm {SLURM_VERSION}\n")
            else:
                continue
            return True
        return False

    def from_environment(self, environment: Mapping[str, str]) -> list[tuple[str, str]]:
        """In the table's order. A flag is set by an empty value, `yes` or a number other than 0."""
        found = []
        for variable, option in self._variables.items():
            if variable in environment:
                value = environment[variable]
                if option.value:
                    self._refuse_unsupported(option, value, f" (set by {variable})")
                    found.append((option.name, value))
                elif value.lower() in ("", "yes", "true") or (value.isdigit() and value.strip("0")):
                    self._refuse_unsupported(option, "", f" (set by {variable})")
                    found.append((option.name, ""))
        return found

    def parse(
        self, arguments: Sequence[str], *, stop_at_operand: bool = False
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """The options in order, as (name, value) with "" for a flag, and the operands."""
        found: list[tuple[Option, str]] = []
        operands: list[str] = []
        rest = iter(arguments)
        for word in rest:
            if word == "--":
                operands += rest
            elif word.startswith("--"):
                found.append(self._read_long(word, rest))
            elif word.startswith("-") and word != "-":
                found += self._read_short(word, rest)
            else:
                operands.append(word)
                if stop_at_operand:
                    operands += rest
        for option, value in found:
            self._refuse_unsupported(option, value)
        return [(option.name, value) for option, value in found], operands

    def _refuse_unsupported(self, option: Option, value: str, origin: str = "") -> None:
        # An empty value asks for nothing: Snakemake sends `-C ""`.
        if option.support == "refused" and (value or option.optional or not option.value):
            problem = f"--{option.name}{origin} is not supported: {option.help}"
            raise CommandError(f"{self.command}: error: {problem}")

    def help(self) -> str:
        lines = [f"Usage: {self.usage}", ""]
        for option in self.options:
            if option.support != "refused":
                note = " (accepted and ignored)" if option.support == "hint" else ""
                lines.append(f"  {option.spelling:<32} {option.help}{note}")
        return "\n".join(lines) + "\n"

    def _read_long(self, word: str, rest: Iterable[str]) -> tuple[Option, str]:
        name, equals, value = word[2:].partition("=")
        option = self._long.get(name) or self._by_prefix(name, word)
        if equals and not option.value:
            raise self._misuse(f"option '--{option.name}' doesn't allow an argument")
        if option.value and not equals and not option.optional:
            value = self._next(rest, f"option '--{option.name}' requires an argument")
        return option, value

    def _by_prefix(self, prefix: str, word: str) -> Option:
        matches = {option.name: option for name, option in self._long.items() if name.startswith(prefix)}
        if not matches:
            raise self._misuse(f"unrecognized option '{word}'")
        if len(matches) > 1:
            possibilities = " ".join(f"'--{name}'" for name in matches)
            raise self._misuse(f"option '{word}' is ambiguous; possibilities: {possibilities}")
        return matches.popitem()[1]

    def _read_short(self, word: str, rest: Iterable[str]) -> list[tuple[Option, str]]:
        found: list[tuple[Option, str]] = []
        for position, letter in enumerate(word[1:], start=2):
            option = self._short.get(letter)
            if option is None:
                raise self._misuse(f"invalid option -- '{letter}'")
            if option.value:
                value = word[position:]
                if not value and not option.optional:
                    value = self._next(rest, f"option requires an argument -- '{letter}'")
                return [*found, (option, value)]
            found.append((option, ""))
        return found

    def _next(self, rest: Iterable[str], problem: str) -> str:
        for value in rest:
            return value
        raise self._misuse(problem)

    def _misuse(self, problem: str) -> CommandError:
        advice = f'Try "{self.command} --help" for more information'
        return CommandError(f"{self.command}: {problem}\n{advice}", self._usage_exit)
