"""The command lines of a pod's daemons. A new one goes here, and in `layout`."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from batchyard.model.kubernetes import DAEMON_USER
from batchyard_operator.pod import access, layout


@dataclass(frozen=True)
class Daemon:
    name: str
    command: list[str]
    privileged: bool
    environment: dict[str, str] = field(default_factory=dict)
    prepare: Callable[[], None] | None = None
    """Called before each start."""


def daemons(options: argparse.Namespace) -> list[Daemon]:
    names = *["sssd"] * options.sssd, *["sshd"] * options.sshd, *layout.DAEMONS[options.role]
    return [_MAKERS[name](options) for name in names]


def _everywhere(port: int) -> str:
    return f"[::]:{port}" if ":" in os.environ["BATCHYARD_POD_IP"] else f"0.0.0.0:{port}"


def _command(name: str, *switches: str, **flags: object) -> list[str]:
    flags["metrics"] = _everywhere(layout.METRICS_PORTS[name])
    arguments = *switches, *(f"--{flag}={value}" for flag, value in flags.items())
    return [sys.executable, "-P", "-m", f"batchyard.{name}", *arguments]


def database_url() -> str:
    if layout.DATABASE_URL.exists():
        return layout.DATABASE_URL.read_text().strip()
    return f"sqlite:///{layout.STORE}/store.db"


def _dispatcher(options: argparse.Namespace) -> Daemon:
    listen = _everywhere(layout.DISPATCHER_PORT)
    command = _command("dispatcher", manifest=layout.MANIFEST, tls=layout.KEYS, listen=listen)
    return Daemon("dispatcher", command, False, {"BATCHYARD_DATABASE": database_url()})


def _rollup(options: argparse.Namespace) -> Daemon:
    return Daemon("rollup", _command("rollup", "--own"), False, {"BATCHYARD_DATABASE": database_url()})


def _profiles(options: argparse.Namespace) -> Daemon:
    command = _command("profiles", dir=options.profiles, tls=layout.ADMIN_KEYS, dispatcher=options.dispatcher)
    return Daemon("profiles", command, True)


def _gateway(options: argparse.Namespace) -> Daemon:
    keys = layout.ADMIN_KEYS if options.role == "dispatcher" else layout.KEYS
    command = _command(
        "gateway", socket=layout.SOCKET, tls=keys, dispatcher=options.dispatcher, user=DAEMON_USER.name
    )
    return Daemon("gateway", command, True)


def _containers(options: argparse.Namespace) -> Daemon:
    # Pods that share a host's CPUs would all bind their first job to the first one.
    usable = sorted(os.sched_getaffinity(0))
    alone = options.reserved_cpus <= len(usable) < 2 * options.reserved_cpus
    command = _command(
        "containers",
        node=options.node,
        spool=layout.SPOOL,
        tls=layout.KEYS,
        dispatcher=options.dispatcher,
        listen=_everywhere(layout.NODE_PORT),
        advertise=os.environ["BATCHYARD_POD_IP"],
        cpus=",".join(map(str, usable)) if alone else "none",
        commands=layout.COMMANDS,
        guests="files",
    )
    return Daemon("containers", command, True)


def _sssd(options: argparse.Namespace) -> Daemon:
    return Daemon(
        "sssd", [access.SSSD, "--interactive", "--logger=stderr"], True, prepare=access.prepare_sssd
    )


def _sshd(options: argparse.Namespace) -> Daemon:
    command = [access.SSHD, "-D", "-e", "-f", str(access.SSHD_SETTINGS)]
    return Daemon("sshd", command, True, prepare=lambda: access.prepare_sshd(options))


_MAKERS = {
    "sssd": _sssd,
    "sshd": _sshd,
    "dispatcher": _dispatcher,
    "gateway": _gateway,
    "containers": _containers,
    "rollup": _rollup,
    "profiles": _profiles,
}
