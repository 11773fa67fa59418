"""Puts the cluster's users and groups in the image's own lists, and gives each a home."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from batchyard.containers.guest_books import editing, is_guests, publish_lines
from batchyard.model.kubernetes import DAEMON_USER, Kubernetes

log = logging.getLogger(__name__)


class Accounts:
    def __init__(self, etc: Path) -> None:
        self._etc = etc
        self._images = {path: path.read_text().splitlines() for path in (etc / "passwd", etc / "group")}

    def declare(self, settings: Kubernetes) -> None:
        users = [*settings.all_users.values(), DAEMON_USER]
        groups = {user.gid or user.uid: (user.name, "") for user in reversed(users)}
        groups |= {group.gid: (group.name, ",".join(group.members)) for group in settings.groups}
        declared = (
            [f"{u.name}:*:{u.uid}:{u.gid or u.uid}::{u.home}:{u.shell}" for u in users],
            [f"{name}:*:{gid}:{members}" for gid, (name, members) in groups.items()],
        )
        with editing(self._etc):
            for (path, images), lines in zip(self._images.items(), declared, strict=True):
                guests = list(filter(is_guests, path.read_text().splitlines()))
                publish_lines(path, (*_unshadowed(images + guests, lines), *lines))


def _unshadowed(images: list[str], declared: list[str]) -> Iterable[str]:
    """An image's own uid 1000, say, gives way to the cluster's."""
    taken = {field for line in declared for field in line.split(":")[0:3:2]}
    return (line for line in images if taken.isdisjoint(line.split(":")[0:3:2]))


def make_homes(settings: Kubernetes, homes: Path) -> None:
    """One that exists is left alone."""
    for user in settings.all_users.values():
        try:
            (homes / user.name).mkdir(0o700)
            os.chown(homes / user.name, user.uid, user.gid or user.uid)
        except FileExistsError:
            pass
        except OSError as error:
            log.warning("cannot make a home for %s: %s", user.name, error)
