"""A job's private TMPDIR."""

import asyncio
import logging
import os
import stat
import subprocess
from collections.abc import Callable

from batchyard.model.process import Identity

log = logging.getLogger(__name__)
_HOLD_SECONDS = 0.05


def make(path: str, owner: Identity) -> None:
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:  # by this service before a restart, unless it is somebody's trap
        found = os.lstat(path)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (owner.uid, os.geteuid()):
            raise
    if not os.geteuid():
        os.chown(path, owner.uid, owner.gid, follow_symlinks=False)


class Sweeper:
    """Removes TMPDIRs without making the event loop wait for a disk."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._handles: list[int] = []

    def remove(self, path: str, done: Callable[[], None]) -> None:
        try:
            # A folder's blocks are freed with its last handle, which may take a disk write. Without one,
            # that would happen inside rmdir, with every job's /tmp locked.
            self._hold(os.open(path, os.O_PATH | os.O_NOFOLLOW))
            os.rmdir(path)
        except FileNotFoundError:
            done()
        except OSError:
            self._loop.run_in_executor(None, _remove_tree, path).add_done_callback(lambda _: done())
        else:
            done()

    def _hold(self, handle: int) -> None:
        self._handles.append(handle)
        if len(self._handles) == 1:
            self._loop.call_later(_HOLD_SECONDS, self._let_go)

    def _let_go(self) -> None:
        handles, self._handles = self._handles, []
        self._loop.run_in_executor(None, list, map(os.close, handles))


def _remove_tree(path: str) -> None:
    """Blocks. Unlike shutil.rmtree, rm copes with any depth and stops at mount points."""
    if os.geteuid() and not os.path.islink(path):
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], stderr=subprocess.DEVNULL)
    result = subprocess.run(["rm", "-rf", "--one-file-system", "--", path], capture_output=True)
    if result.returncode:
        log.warning("cannot remove all of %s: %r", path, result.stderr[:500])
