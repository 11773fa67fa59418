"""A host's releases: one virtual environment each, of which `current` names the one in use."""

import importlib
import os
import pkgutil
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import batchyard
from batchyard.cli.errors import LaunchError
from batchyard.cli.site import FOLDER, units
from batchyard.gateway.install import COMMAND_NAMES, install_commands

_RELEASE = Path(sys.prefix)
_ESSENTIAL_MODULES = (
    "batchyard.containers.service",
    "batchyard.dispatcher.shell",
    "batchyard.gateway.serving",
    "prometheus_client",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
)
_USUAL_PLACES = ("/usr/local/bin", "/usr/bin", "/opt/slurm/bin")


def finish(marker: str) -> dict[str, Any]:
    """Importing proves the environment, and compiles what its users could not, in a tenth of pip's time."""
    for name in _ESSENTIAL_MODULES:
        importlib.import_module(name)
    for module in pkgutil.walk_packages(batchyard.__path__, "batchyard."):
        if not module.name.endswith(("__main__", "migrations.env")):
            with suppress(ImportError):  # it needs an extra that sites do not install
                importlib.import_module(module.name)
    Path(marker).touch()
    return {}


def interface() -> dict[str, Any]:
    """Jobs may run through an upgrade between releases for which this is the same."""
    from batchyard.containers.protocol import VERSION

    return {"shepherds": VERSION}


def activate(
    root: str, links: str, commands: bool, shadow_slurm: bool, upgrade: bool, check: bool
) -> dict[str, Any]:
    """Puts this release in use, with the Slurm-named commands if wanted, and removes unused ones."""
    current = Path(root, "current")
    switching = current.resolve() != _RELEASE.resolve()
    if switching and current.exists() and not upgrade:
        raise LaunchError(
            f"this host runs {current.resolve().name}, not {_RELEASE.name}. Use the upgrade playbook, "
            "which makes a backup first, or set batchyard_runtime_upgrade"
        )
    wanted = {Path(links, "batchyard"): current / "bin/batchyard"} if links else {}
    if commands and FOLDER.founded:
        raise LaunchError(f"{FOLDER.path} holds a cluster of `batchyard up`; move it away first")
    if commands and links:
        _refuse_shadowing(links, shadow_slurm)
        wanted |= {Path(links, name): FOLDER.commands / name for name in COMMAND_NAMES}
    missing = {link: target for link, target in wanted.items() if not _leads_to(link, target)}
    for link in filter(os.path.lexists, missing):
        raise LaunchError(f"{link} is not Batchyard's; choose another folder with batchyard_links")
    writing = commands and (switching or not all((FOLDER.commands / name).exists() for name in COMMAND_NAMES))
    unused = _unused_releases()
    if not check:
        if writing:
            install_commands(FOLDER.commands, FOLDER.socket)
        for link, target in (missing | {current: _RELEASE}).items():
            _link(link, target)
        for release in unused:
            shutil.rmtree(release)
    return {"changed": bool(switching or missing or writing or unused), "settled_units": units.settled()}


def unlink(root: str, links: str) -> dict[str, Any]:
    for name in ("batchyard", *COMMAND_NAMES) if links else ():
        link = Path(links, name)
        if link.is_symlink() and link.readlink().parent in (FOLDER.commands, Path(root, "current/bin")):
            link.unlink()
    return {}


def _leads_to(link: Path, target: Path) -> bool:
    return link.is_symlink() and link.readlink() == target


def _link(link: Path, target: Path) -> None:
    if not _leads_to(link, target):
        draft = link.with_name(f".{link.name}.{os.getpid()}")
        link.parent.mkdir(parents=True, exist_ok=True)
        draft.symlink_to(target)
        draft.replace(link)


def _refuse_shadowing(links: str, allowed: bool) -> None:
    for folder in () if allowed else (links, *os.get_exec_path(), *_USUAL_PLACES):
        for name in COMMAND_NAMES:
            found = Path(folder, name)
            if found.exists() and found.resolve().parent != FOLDER.commands:
                raise LaunchError(
                    f"Slurm is installed here ({found}). To put Batchyard's commands before it, set "
                    "batchyard_runtime_shadow_slurm; to leave them off PATH, make batchyard_links empty"
                )


def _unused_releases() -> list[Path]:
    """A job's shepherds go on running the release that started them."""
    unused = {path for path in _RELEASE.parent.iterdir() if path != _RELEASE}
    proc = Path("/proc")
    for file in (*units.installed(), *proc.glob("[0-9]*/maps")) if unused else ():
        with suppress(OSError):
            text = file.read_bytes()
            unused = {path for path in unused if bytes(path) + b"/" not in text}
    return list(unused)
