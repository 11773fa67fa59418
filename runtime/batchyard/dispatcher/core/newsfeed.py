"""Which submissions have changed since a watcher last asked."""

from itertools import takewhile

NEWS = -1
"""The key that watchers wait on."""


class Newsfeed:
    def __init__(self, name: str) -> None:
        self._name = name
        self._serial = 0
        self._changed: dict[int, int] = {}
        self._forgotten = 0

    @property
    def cursor(self) -> str:
        return f"{self._name}/{self._serial}"

    def add(self, family: int) -> None:
        self._serial += 1
        self._changed.pop(family, None)
        self._changed[family] = self._serial

    def forget(self, family: int) -> None:
        self._forgotten = max(self._forgotten, self._changed.pop(family, 0))

    def since(self, cursor: str) -> list[int] | None:
        """None if it cannot tell."""
        name, _, text = cursor.rpartition("/")
        if name != self._name or not text.isdecimal() or (serial := int(text)) < self._forgotten:
            return None
        return list(takewhile(lambda family: self._changed[family] > serial, reversed(self._changed)))
