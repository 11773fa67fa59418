"""What these commands ask of a cluster. With a file or a folder given, they need none."""

import os
import pwd
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from batchyard.gateway.api_discovery import COMMANDS, SOCKET, find_folder
from batchyard.hdf5.folder import ProfileError

if TYPE_CHECKING:
    from batchyard.model.manifest import BatchCluster
    from batchyard.profiles.facts import Facts
    from batchyard.transport.requests import Reply, Request


def own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


class ClusterView:
    def __init__(self, commands: str, socket: Path) -> None:
        self._commands = commands
        self._socket = socket

    @classmethod
    def in_folder(cls, folder: str | None = None) -> "ClusterView":
        folder = os.path.realpath(folder or find_folder())
        return cls(os.path.join(folder, COMMANDS), Path(folder, SOCKET))

    def _call(self, request: "Request[Reply]") -> "Reply":
        from batchyard.gateway.typed import call

        if not os.path.isdir(self._commands):
            raise ProfileError(f"there is no cluster in {os.path.dirname(self._commands)}")
        return call(self._socket, request)

    @cached_property
    def _manifest(self) -> "BatchCluster":
        from batchyard.transport.requests import GetCluster

        return self._call(GetCluster(nodes=False)).manifest

    def profiles(self) -> str:
        return self._manifest.spec.profiles.folder(self._commands)

    def facts(self, text: str) -> "list[Facts]":
        """Of a job, or of an array's tasks."""
        from batchyard.model.filters import JobFilter
        from batchyard.model.job import JobRef
        from batchyard.profiles.facts import facts_of
        from batchyard.transport.requests import GetHistory

        try:
            ref = JobRef.parse(text)
        except ValueError as error:
            raise ProfileError(str(error)) from None
        history = self._call(GetHistory(JobFilter((ref,)), steps=True))
        if not history.jobs:
            raise ProfileError(f"there is no job {text}")
        steps = defaultdict(list)
        for step in history.steps:
            steps[step.job].append(step)
        # An array's id is also its last task's, which is what a profile's name goes by.
        jobs = [job for job in history.jobs if job.id == ref.id and not ref.tasks] or history.jobs
        return [facts_of(job, steps[job.id], self._manifest.metadata.name) for job in jobs]
