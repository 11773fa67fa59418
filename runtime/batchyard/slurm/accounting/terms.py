"""The `Key=value` words of sacctmgr and sreport. Keys may be abbreviated, in any case."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence

from batchyard.slurm.control.words import keyword
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.times import parse_time

_TERM = re.compile(r"([^=]*?)([-+]?)=(.*)", re.DOTALL)


class Terms:
    """Values by their key's whole name, in lower case. A flag is there with no value."""

    def __init__(
        self,
        words: Iterable[str],
        keys: str,
        flags: str = "",
        *,
        bare: str = "",
        refused: Mapping[str, str] | None = None,
        unknown: str = "Unknown condition",
        amendable: Container[str] = (),
    ) -> None:
        """`keys` and `flags` are names as `keyword` takes them. A word that is neither is a value of `bare`.

        `refused` has lists of such names, each with the reason. For the `amendable` keys, `KEY+=a,b` has the
        value `+a,+b`.
        """
        self._values: dict[str, list[str]] = {}
        for word in words:
            term = _TERM.fullmatch(word)
            name, operator, value = term.groups() if term else (word, "", "")
            key = keyword(name, (keys if term else flags).split())
            for names, reason in () if key else (refused or {}).items():
                if keyword(name, names.split()) and (term or not bare or name.lower().startswith("with")):
                    raise CommandError(f" {name} is not supported: {reason}")
            if key is None and bare and not term:
                key, value = bare, word
            if key is None or (operator and key not in amendable):
                raise CommandError(f" {unknown}: {word}")
            if operator:
                value = ",".join(operator + item.strip(" \"'") for item in value.split(","))
            self._values.setdefault(key, []).append(value.strip("\"'"))

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def text(self, key: str) -> str:
        return self._values.get(key, [""])[-1]

    def empty(self) -> set[str]:
        return {key for key in self._values if not self.list(key)}

    def texts(self, key: str) -> Sequence[str]:
        """One for each time that it was given."""
        return self._values.get(key, ())

    def list(self, *keys: str, lower: bool = False) -> tuple[str, ...]:
        values = ",".join(value for key in keys for value in self._values.get(key, ()))
        items = (item.strip(" \"'") for item in (values.lower() if lower else values).split(","))
        return tuple(filter(None, items))


def moment(session: Session, text: str) -> int:
    try:
        return parse_time(text, session.environment, past=True)
    except ValueError as error:
        raise CommandError(f"Invalid time specification: {error}") from None


def number(key: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise CommandError(f" {key} must be a whole number below 1000000000, which '{text}' is not")
    return int(text)


def clears_usage(terms: Terms) -> bool:
    if "rawusage" in terms and terms.text("rawusage") != "0":
        raise CommandError("sacctmgr: error: Raw usage can only be set to 0 (zero)")
    return "rawusage" in terms
