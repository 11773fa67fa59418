"""Files that one process writes while others read them."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes, *, mode: int | None = None, durable: bool = False) -> None:
    draft = path.with_name(f".{path.name}.new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        if durable:
            os.fsync(file.fileno())
    draft.replace(path)
