"""Writes the Slurm-named commands of one cluster."""

import os
import py_compile
import shlex
import sys
from pathlib import Path

_OWN_PROCESS = ("sh5util", "seff")
"""These read the user's files, and so run all of Batchyard as the user."""
COMMAND_NAMES = (
    "sbatch",
    "srun",
    "salloc",
    "squeue",
    "sinfo",
    "scancel",
    "scontrol",
    "sacct",
    "sstat",
    "sacctmgr",
    "sreport",
    *_OWN_PROCESS,
)
_MAX_SHEBANG_PATH = 120


def install_commands(bin_dir: Path, socket: Path) -> None:
    """Each file is replaced at a stroke, so this may be repeated while jobs run the commands."""
    # A compiled copy: users may be unable to read Batchyard's own folder, or to cache bytecode in it.
    library = bin_dir.absolute() / f".{sys.implementation.cache_tag}"
    for folder in (bin_dir, library, library / "thin"):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
    for source in Path(__file__).with_name("thin").glob("*.py"):
        target = library / "thin" / f"{source.stem}.pyc"
        py_compile.compile(str(source), str(_draft(target)), doraise=True, optimize=2)
        _publish(target, 0o644)
    for name in COMMAND_NAMES:
        program = (
            f"import sys; sys.path.insert(0, {str(library)!a}); "
            f"import thin; thin.main({name!r}, {bytes(socket.absolute())!r})"
        )
        script = _own_script(name, bin_dir, socket) if name in _OWN_PROCESS else _script(program)
        _draft(bin_dir / name).write_bytes(os.fsencode(script))
        _publish(bin_dir / name, 0o755)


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
