"""A job's files under the `process` plugin: JOB for the container, and one for each open step.

Removing a folder can wait for the disk, so a job gets one only if it has steps beside its batch script.
"""

import os
from contextlib import suppress

from batchyard.model.step import BATCH_STEP


class JobFiles:
    def __init__(self, path: str) -> None:
        self.path = path
        self._batch = f"{path}.batch"
        self._folder = f"{path}.steps"

    def create(self) -> bool:
        try:
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
        return True

    def of_step(self, step: int) -> str:
        return self._batch if step == BATCH_STEP else f"{self._folder}/{step}"

    def open_step(self, step: int) -> int:
        if step != BATCH_STEP:
            with suppress(FileExistsError):
                os.mkdir(self._folder, 0o700)
        return os.open(self.of_step(step), os.O_WRONLY | os.O_CREAT, 0o600)

    def steps(self) -> list[int]:
        steps = [BATCH_STEP] if os.access(self._batch, os.F_OK) else []
        with suppress(FileNotFoundError):
            steps += map(int, os.listdir(self._folder))
        return steps

    def remove_step(self, step: int) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.of_step(step))

    def remove(self) -> None:
        for step in self.steps():
            self.remove_step(step)
        with suppress(FileNotFoundError):
            os.rmdir(self._folder)
        with suppress(FileNotFoundError):
            os.unlink(self.path)
