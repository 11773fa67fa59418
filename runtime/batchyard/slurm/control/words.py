"""Job lists and abbreviated keywords, as scancel and scontrol read them."""

import re
from collections.abc import Iterable

_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")


def job_list(words: Iterable[str]) -> list[str]:
    """Splits at blanks, and at commas outside brackets."""
    return [item for word in words for item in _ITEM.findall(word)]


def keyword(word: str, known: Iterable[str]) -> str | None:
    """The first keyword that the word abbreviates, in any case. `sho|w` may be cut short at the bar."""
    word = word.lower()
    for entry in known:
        required, _, optional = entry.lower().partition("|")
        if word.startswith(required) and (required + optional).startswith(word):
            return required + optional
    return None
