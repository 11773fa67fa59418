"""Writes the Slurm-named commands of one cluster."""

import os
import py_compile
import shlex
import sys
from pathlib import Path

from batchyard.gateway.install_for_images import HostPython
from batchyard.model.image import COMMANDS_FOLDER, HOST_FILES, HOST_LIST

_OWN_PROCESS = ("sh5util", "seff")
"""These read the user's files, and so run all of Batchyard as the user."""
COMMAND_NAMES = (
    "sbatch",
    "srun",
    "salloc",
    "sbcast",
    "squeue",
    "sinfo",
    "scancel",
    "scontrol",
    "sacct",
    "sstat",
    "sdiag",
    "sprio",
    "sshare",
    "sacctmgr",
    "sreport",
    *_OWN_PROCESS,
)
_MAX_SHEBANG_PATH = 120


def install_commands(bin_dir: Path, socket: Path) -> None:
    """Each file is replaced at a stroke, so this may be repeated while jobs run the commands."""
    # A compiled copy: users may be unable to read Batchyard's own folder, or to cache bytecode in it.
    library = bin_dir.absolute() / f".{sys.implementation.cache_tag}"
    for folder in (bin_dir, bin_dir / COMMANDS_FOLDER, library, library / "thin"):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
    for source in Path(__file__).with_name("thin").glob("*.py"):
        target = library / "thin" / f"{source.stem}.pyc"
        py_compile.compile(str(source), str(_draft(target)), doraise=True, optimize=2)
        _publish(target, 0o644)
    for name in COMMAND_NAMES:
        program = _program(name, library, socket)
        script = _own_script(name, bin_dir, socket) if name in _OWN_PROCESS else _script(program)
        _draft(bin_dir / name).write_bytes(os.fsencode(script))
        _publish(bin_dir / name, 0o755)
    _install_for_images(bin_dir / COMMANDS_FOLDER, library, socket.absolute())


def _install_for_images(folder: Path, library: Path, socket: Path) -> None:
    python = HostPython()
    for name in set(COMMAND_NAMES).difference(_OWN_PROCESS):
        program = _program(name, Path(f"{HOST_FILES}{library}"), Path(f"{HOST_FILES}{socket}"))
        _draft(folder / name).write_bytes(os.fsencode(python.script(program)))
        _publish(folder / name, 0o755)
    # The socket's folder, since each gateway makes the socket anew.
    needs = sorted({*python.needs, str(library), str(socket.parent)})
    _draft(folder / HOST_LIST).write_bytes(os.fsencode("\0".join(needs)))
    _publish(folder / HOST_LIST, 0o644)


def _program(name: str, library: Path, socket: Path) -> str:
    return (
        f"import sys; sys.path.insert(0, {str(library)!a}); "
        f"import thin; thin.main({name!r}, {bytes(socket.absolute())!r})"
    )


def _script(program: str) -> str:
    python = os.path.realpath(sys.executable)
    if python == shlex.quote(python) and len(python) <= _MAX_SHEBANG_PATH:
        return f"#!{python} -IS\n{program}\n"
    return f'#!/bin/sh\nexec {shlex.join([python, "-IS", "-c", program])} "$@"\n'


def _own_script(name: str, bin_dir: Path, socket: Path) -> str:
    module = [sys.executable, "-EPm", "batchyard.cli.profiling"]
    command = shlex.join([*module, name, str(bin_dir.absolute()), str(socket.absolute())])
    return f'#!/bin/sh\nexec {command} "$@"\n'


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}")


def _publish(path: Path, mode: int) -> None:
    _draft(path).chmod(mode)
    _draft(path).replace(path)
