"""The questions of `scancel -i`. All are asked before anything is done."""

from batchyard.model.job import Job, JobRef
from batchyard.model.printable import printable
from batchyard.model.step import step_name
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.session import CommandError, Session

Target = tuple[JobRef, int | None]
"""A job, or one of its steps."""
_ASKED = "asked"
_MAX_LINE_BYTES = 4096


class Dialogue:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._unread, self._offset, self._ended = b"", 0, False
        # Answers that were given before a restart of the gateway must not fall on other jobs.
        if session.process.recall(_ASKED) is not None:
            raise CommandError("scancel: error: the gateway was restarted; look at squeue, and ask again")
        session.process.write(Stream.STDERR, b"", _ASKED)

    async def confirmed(self, jobs: list[Job], step: int | None) -> list[Target]:
        """When the input ends, the rest are spared."""
        targets = []
        for job in sorted(jobs, key=lambda job: (job.family, job.array_tasks)):
            subject = f"job_id={job.ref}" if step is None else f"step_id={job.ref}.{step_name(step)}"
            name, answer = printable(job.spec.name), b""
            while answer not in (b"y", b"n") and not self._ended:
                await self._session.say(
                    "", f"Cancel {subject} name={name} partition={job.spec.partition} [y/n]? "
                )
                answer = (await self._line()).strip()[:1].lower()
            if answer == b"y":
                targets.append((job.ref, step))
        return targets

    async def _line(self) -> bytes:
        while b"\n" not in self._unread:
            _, piece = await self._session.process.read_input(Stream.STDIN, self._offset)
            self._offset += len(piece)
            self._ended = not piece or len(self._unread) > _MAX_LINE_BYTES
            self._unread += b"\n" if self._ended else piece
        line, _, self._unread = self._unread.partition(b"\n")
        return line
