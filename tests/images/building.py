"""Images made from this machine's own programs, since the tests reach no registry."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.harness import REPOSITORY

APPTAINER = REPOSITORY / ".cache/apptainer/bin/apptainer"
"""`make test-images` installs it."""
BASICS = [f"/bin/{name}" for name in ("sh", "bash", "cat", "id", "ls", "sleep", "touch")] + ["/usr/bin/env"]


def make_folder(root, *programs):
    """A root file system with these programs and their libraries, whose /etc/image says `inside`."""
    listing = subprocess.run(["ldd", *BASICS, *programs], capture_output=True, text=True).stdout
    for path in {*BASICS, *map(str, programs), *re.findall(r"(/\S+) \(0x", listing)}:
        target = Path(f"{root}{path}")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    (root / "etc").mkdir()
    for name, text in ("image", "inside\n"), ("passwd", ""), ("group", ""):
        (root / "etc" / name).write_text(text)
    return root


def tool(name, *arguments):
    environment = {"PATH": f"{APPTAINER.parent}:{os.defpath}"}
    subprocess.run(
        [APPTAINER.with_name(name), *arguments], env=environment, check=True, stdout=subprocess.DEVNULL
    )
