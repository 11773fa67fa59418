"""What both kinds of merger do: watch users' folders, and have children merge what lies there."""

import asyncio
import logging
import os
import pwd
import sys
import time
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import msgspec

from batchyard.hdf5.folder import NodeFile
from batchyard.model.process import Identity
from batchyard.profiles.errand import Errand, Result
from batchyard.transport import nss
from batchyard.transport.monitor import Measure
from batchyard.transport.user_folder import UserFolder

log = logging.getLogger(__name__)
Files = dict[str, tuple[int, float]]
JOBS_AT_ONCE = 200
_USERS_AT_ONCE = 4
_MERGE_SECONDS = 3600
_RETRY_SECONDS = 600
_COARSE_CLOCK_SECONDS = 2
_STALL_SECONDS = 600
_DIRECTORY_SECONDS = 2
_NO_GROUP = 65534


def _groups(uid: int) -> tuple[int, tuple[int, ...]]:
    user = pwd.getpwuid(uid)
    return user.pw_gid, nss.groups_of(user.pw_name, user.pw_gid)


class Merger:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.ready = False
        self._turned = time.monotonic()
        self._counts: Counter[str] = Counter()
        self._busy: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_USERS_AT_ONCE)
        self._settled: dict[str, int] = {}
        """The time of change of each folder that was last seen to hold nothing to merge."""
        self._failures: dict[tuple[str, int], tuple[object, float]] = {}
        self._complaint = ""
        self._lookups = nss.Lookups()

    def alive(self) -> bool:
        return time.monotonic() - self._turned < _STALL_SECONDS

    def measures(self) -> list[Measure]:
        counts = self._counts
        return [
            Measure("profiles_merges_total", "Merges that have added to a job's file.", counts["jobs"]),
            Measure("profiles_files_total", "Node-step files that have been merged.", counts["files"]),
            Measure("profiles_problems_total", "Times that a file could not be merged.", counts["problems"]),
            Measure("profiles_gathered_bytes_total", "Bytes fetched from nodes.", counts["bytes"]),
            Measure("profiles_stuck_jobs", "Jobs whose last merge left something.", len(self._failures)),
            Measure("profiles_busy_users", "Users whose files are being merged.", len(self._busy)),
        ]

    async def _round(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
            self.ready, self._complaint = True, ""
        except (OSError, ValueError) as error:
            self.ready = False
            if self._complaint != repr(error):
                self._complaint = repr(error)
                log.warning("cannot look for profiles: %s", str(error) or "no answer")
        self._turned = time.monotonic()
        self._failures = {k: v for k, v in self._failures.items() if self._turned < v[1]}

    async def _scan(self) -> dict[UserFolder, dict[int, Files]]:
        """Each job's unmerged files. A folder is listed, as its owner, only if it may have some."""
        found = {}
        changes = await asyncio.to_thread(self._changed_folders)
        folders = await asyncio.gather(*(self._as_owner(path, stat.st_uid) for path, stat in changes))
        for folder, (_, stat) in zip(folders, changes, strict=True):
            if folder is None:
                continue
            changed = stat.st_mtime_ns
            jobs: dict[int, Files] = {}
            try:
                for name, version in (await folder.listing()).items():
                    if file := NodeFile.parse(name):
                        jobs.setdefault(file.job, {})[name] = version
            except OSError as error:
                log.warning("cannot list %s", error)
            if jobs:
                found[folder] = jobs
            elif time.time() - changed / 1e9 > _COARSE_CLOCK_SECONDS:
                self._settled[folder.path] = changed
        return found

    async def _as_owner(self, path: str, uid: int) -> UserFolder | None:
        """None while the directory does not answer about its owner."""
        try:
            known = await self._lookups.ask(_groups, uid, uid, _DIRECTORY_SECONDS)
        except TimeoutError:
            return None
        # Not the folder's group, which its owner need not belong to.
        gid, groups = known or (_NO_GROUP, ())
        return UserFolder(path, Identity(uid, gid, os.path.basename(path), "", groups))

    def _changed_folders(self) -> list[tuple[str, os.stat_result]]:
        changed = []
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                if entry.path in self._busy or not entry.is_dir(follow_symlinks=False):
                    continue
                with suppress(FileNotFoundError):
                    found = entry.stat(follow_symlinks=False)
                    if (
                        os.geteuid() in (0, found.st_uid)
                        and self._settled.get(entry.path) != found.st_mtime_ns
                    ):
                        changed.append((entry.path, found))
        return changed

    def _is_due(self, folder: str, job: int, state: object) -> bool:
        """What has failed is tried again once its files change, or after a long while."""
        failure = self._failures.get((folder, job))
        return folder not in self._busy and (failure is None or failure[0] != state)

    def _note_failure(self, folder: str, job: int, state: object, seconds: float = _RETRY_SECONDS) -> None:
        self._failures[folder, job] = state, time.monotonic() + seconds

    def _start(self, folder: str, work: Coroutine[Any, Any, None]) -> None:
        """One user's slow folder holds up no other's."""

        async def run() -> None:
            try:
                async with self._slots:
                    await work
            finally:
                work.close()
                del self._busy[folder]

        self._busy[folder] = asyncio.create_task(run())

    async def _merge(self, errand: Errand) -> dict[int, Result]:
        try:
            results = await _run_worker(errand)
        except (OSError, msgspec.DecodeError) as error:
            results = dict.fromkeys(errand.jobs, Result(problems=[str(error) or "the merge took too long"]))
        for job, result in results.items():
            self._failures.pop((errand.folder, job), None)
            self._counts.update(
                jobs=bool(result.merged), files=len(result.merged), problems=len(result.problems)
            )
            if result.merged:
                log.info("job %d: merged %d files in %s", job, len(result.merged), errand.folder)
            for problem in result.problems:
                log.warning("job %d: %r", job, problem)
        return results


async def _run_worker(errand: Errand) -> dict[int, Result]:
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-P", "-m", "batchyard.profiles.worker")
    child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    try:
        output, _ = await asyncio.wait_for(child.communicate(msgspec.json.encode(errand)), _MERGE_SECONDS)
    finally:
        if child.returncode is None:
            child.kill()
    if child.returncode:
        raise OSError(f"the merge ended with status {child.returncode}")
    return msgspec.json.decode(output, type=dict[int, Result])


class FolderMerger(Merger):
    """For a Slurm site, where only its files tell that a job has ended. A later one is added to the rest."""

    def __init__(self, folder: str, settle: float) -> None:
        super().__init__(folder)
        self._settle = settle

    async def run(self) -> None:
        while True:
            await self._round(self._look())
            await asyncio.sleep(min(max(self._settle / 4, 0.2), 15))

    async def _look(self) -> None:
        await asyncio.to_thread(os.stat, self.folder)
        for folder, jobs in (await self._scan()).items():
            quiet = [
                (job, files)
                for job, files in sorted(jobs.items())
                if time.time() - max(changed for _, changed in files.values()) >= self._settle
                and self._is_due(folder.path, job, files)
            ]
            if quiet:
                self._start(folder.path, self._merge_quiet(folder, dict(quiet[:JOBS_AT_ONCE])))

    async def _merge_quiet(self, folder: UserFolder, jobs: dict[int, Files]) -> None:
        for job, result in (
            await self._merge(Errand(folder.path, folder.owner, dict.fromkeys(jobs, "")))
        ).items():
            if result.problems:
                left = {name: version for name, version in jobs[job].items() if name not in result.merged}
                self._note_failure(folder.path, job, left)
