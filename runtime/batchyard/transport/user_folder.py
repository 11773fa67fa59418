"""A user's folder, as a daemon may touch it: only through a child that has the user's rights and no more.

A child can also be given up on when a file server hangs. Everything here raises OSError.
"""

import asyncio
import os
import subprocess
from collections.abc import Iterable

from batchyard.model.process import Identity

_SECONDS = 120
_MISSING = 3
_NAMES_AT_ONCE = 1000


class UserFolder:
    def __init__(self, path: str, owner: Identity) -> None:
        self.path = path
        self.owner = owner

    async def listing(self) -> dict[str, tuple[int, float]]:
        """Each regular file's size and time of change."""
        script = (
            r'[ -d "$1" ] || exit 0; find "$1" -ignore_readdir_race -maxdepth 1 -type f -printf "%s %T@ %f\0"'
        )
        lines = os.fsdecode(await self._run(script, self.path) or b"").split("\0")[:-1]
        return {name: (int(size), float(when)) for size, when, name in (line.split(" ", 2) for line in lines)}

    async def read(self, name: str, offset: int, size: int) -> bytes | None:
        """None if there is no such regular file."""
        script = (
            f'[ -f "$1" ] || exit {_MISSING}; '
            'exec dd if="$1" iflag=nofollow,nonblock,fullblock,skip_bytes skip=$2 bs=$3 count=1 status=none'
        )
        return await self._run(script, f"{self.path}/{name}", offset, size)

    async def write(self, name: str, offset: int, data: bytes, *, last: bool) -> None:
        """The file appears with its last piece."""
        script = (
            'umask 077; dd of="$1" oflag=nofollow,nonblock,seek_bytes seek=$2 bs=1M status=none'
            + ' conv=fsync && mv -fT "$1" "$3"' * last
        )
        await self._run(script, f"{self.path}/.{name}.part", offset, f"{self.path}/{name}", data=data)

    async def remove(self, names: Iterable[str]) -> None:
        paths = [f"{self.path}/{name}" for name in names]
        for start in range(0, len(paths), _NAMES_AT_ONCE):
            await self._run('rm -f "$@"', *paths[start : start + _NAMES_AT_ONCE])

    async def _run(self, script: str, *arguments: object, data: bytes = b"") -> bytes | None:
        owner, other = self.owner, self.owner.uid != os.geteuid()
        try:
            done = await asyncio.to_thread(
                subprocess.run,
                ["/bin/sh", "-c", script, "sh", *map(str, arguments)],
                input=data,
                capture_output=True,
                timeout=_SECONDS,
                cwd="/",
                env={"PATH": os.defpath},
                user=owner.uid if other else None,
                group=owner.gid if other else None,
                extra_groups=owner.groups if other else None,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{self.path} has not answered for {_SECONDS} s") from None
        if done.returncode not in (0, _MISSING):
            raise OSError(f"{self.path}: {done.stderr.decode(errors='replace').strip()!r}")
        return None if done.returncode else done.stdout
