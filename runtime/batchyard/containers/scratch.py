"""A job's private TMPDIR."""

import logging
import os
import stat
import subprocess

from batchyard.model.process import Identity

log = logging.getLogger(__name__)


def make(path: str, owner: Identity) -> None:
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:  # by this service before a restart, unless it is somebody's trap
        found = os.lstat(path)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (owner.uid, os.geteuid()):
            raise
    if not os.geteuid():
        os.chown(path, owner.uid, owner.gid, follow_symlinks=False)


def remove_if_empty(path: str) -> bool:
    try:
        os.rmdir(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def remove_tree(path: str) -> None:
    """Blocks. Unlike shutil.rmtree, rm copes with any depth and stops at mount points."""
    if os.geteuid() and not os.path.islink(path):
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], stderr=subprocess.DEVNULL)
    result = subprocess.run(["rm", "-rf", "--one-file-system", "--", path], capture_output=True)
    if result.returncode:
        log.warning("cannot remove all of %s: %r", path, result.stderr[:500])
