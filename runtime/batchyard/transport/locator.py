"""Where the dispatcher is: at one of `HOST:PORT,...`, or at the address that it writes to `@FILE`."""

import os
from itertools import cycle
from pathlib import Path

from batchyard.model.node import Address


class Locator:
    def __init__(self, text: str) -> None:
        self._fixed = (
            None if text.startswith("@") else cycle([Address.parse(each) for each in text.split(",")])
        )
        if self._fixed is None:
            path = Path(text[1:])
            self._name = path.name
            # Held open, since a daemon that drops its privileges may be unable to walk the path.
            self._folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)

    def address(self) -> Address:
        """The next to try, since a standby does not listen. Raises OSError while there is none."""
        if self._fixed:
            return next(self._fixed)
        with open(os.open(self._name, os.O_RDONLY, dir_fd=self._folder)) as file:
            return Address.parse(file.read())


def publish(path: Path, address: Address) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_text(f"{address}\n")
    draft.chmod(0o644)
    draft.replace(path)
