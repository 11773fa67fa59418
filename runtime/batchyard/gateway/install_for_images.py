"""The commands as they are run inside a user's image, which may have no Python and another libc.

The node mounts what they need under HOST_FILES, and they start its Python through its own loader.
"""

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from batchyard.model.image import HOST_FILES


class HostPython:
    def __init__(self) -> None:
        self._python = os.path.realpath(sys.executable)
        mapped = re.findall(r"(?m) (/.*\.so[.0-9]*)$", os.fsdecode(Path("/proc/self/maps").read_bytes()))
        libraries = [path for path in mapped if not re.search(r"/(site|dist)-packages/|/lib-dynload/", path)]
        self._folders = sorted({os.path.dirname(path) for path in libraries})
        self._loaders = sorted({path for path in libraries if os.path.basename(path).startswith("ld-")})

    @property
    def needs(self) -> list[str]:
        return [self._python, os.path.realpath(sysconfig.get_path("stdlib")), *self._folders]

    def script(self, program: str) -> str:
        search = ":".join(HOST_FILES + folder for folder in self._folders)
        loader = [
            word for path in self._loaders[:1] for word in (HOST_FILES + path, "--library-path", search)
        ]
        command = shlex.join([*loader, HOST_FILES + self._python, "-IS", "-c", program])
        return f'#!/bin/sh\nexec {command} "$@"\n'
