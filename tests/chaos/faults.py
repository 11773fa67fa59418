"""What goes wrong. Each fault lasts for a while, and is mended before its function returns."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil

from tests.chaos.site import DAEMONS, NODE_TIMEOUT, NODES, SHEPHERD, system


def _outage(chance):
    """Too short to be noticed, long enough to freeze a node's jobs, or long enough to lose them."""
    time.sleep(NODE_TIMEOUT * chance.choice((0.2, 0.8, 1.5, 1.5)))


def kill_dispatcher(site, chance):
    site.signal("dispatcher", signal.SIGKILL)


def kill_some(site, chance):
    for name in chance.sample(DAEMONS, chance.randint(2, 4)):
        site.signal(name, signal.SIGKILL)
        time.sleep(chance.uniform(0, 0.3))


def kill_shepherds(site, chance):
    """Those of steps, idle ones or their parent, as it falls."""
    for _ in range(3):
        found = [
            each for each in psutil.process_iter(["cmdline"]) if SHEPHERD in (each.info["cmdline"] or ())
        ]
        for shepherd in chance.sample(found, min(2, len(found))):
            with suppress(psutil.NoSuchProcess):
                shepherd.kill()
        time.sleep(0.5)


def pause(site, chance):
    name = chance.choice(DAEMONS)
    site.signal(name, signal.SIGSTOP)
    _outage(chance)
    site.signal(name, chance.choice((signal.SIGCONT, signal.SIGCONT, signal.SIGKILL)))


def cut_off_a_node(site, chance):
    node = chance.choice(NODES)
    system("ip", "link", "set", node, "nomaster")
    _outage(chance)
    system("ip", "link", "set", node, "master", "switch")


def fill_the_disk(site, chance):
    until = time.monotonic() + chance.uniform(2, 4)
    with (site.disk / "ballast").open("ab", buffering=0) as ballast:
        while time.monotonic() < until:
            with suppress(OSError):  # somebody else took a block first
                os.posix_fallocate(
                    ballast.fileno(), 0, os.stat(ballast.name).st_size + _free_bytes(site.disk)
                )
            time.sleep(0.05)
    os.unlink(ballast.name)
    if site.postgres:  # which stops when it cannot write its log
        restart_postgres(site, chance)


def _free_bytes(disk):
    found = os.statvfs(disk)
    return found.f_bavail * found.f_frsize


def restart_postgres(site, chance):
    with suppress(subprocess.CalledProcessError):
        site.postgres.crash()
    time.sleep(chance.uniform(0, 2))
    site.postgres.start()


def step_clocks(site, chance):
    """On every host together, or on a few. They stay so until the next such fault."""
    offset = chance.choice((-600, -45, 45, 1800))
    hosts = chance.choice((DAEMONS, chance.sample(DAEMONS, 3)))
    for name in DAEMONS:
        site.set_clock(name, offset if name in hosts else 0)
    time.sleep(1)


def schedule(site, chance):
    """Endless, with each kind once before any comes again. From the second time on, some come in pairs."""
    kinds = [kill_dispatcher, kill_some, kill_shepherds, pause, cut_off_a_node, fill_the_disk, step_clocks]
    kinds += [restart_postgres] * bool(site.postgres)
    yield from ((fault,) for fault in chance.sample(kinds, len(kinds)))
    while True:
        for fault in chance.sample(kinds, len(kinds)):
            others = [each for each in (kill_dispatcher, kill_some, cut_off_a_node) if each is not fault]
            yield (fault, *chance.sample(others, chance.randint(0, 1)))
