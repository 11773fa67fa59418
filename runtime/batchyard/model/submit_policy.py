"""Where a site's submit policy is, what it is asked and what it answers."""

from typing import Annotated

from msgspec import Meta

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobSpec, Script
from batchyard.model.process import Identity
from batchyard.model.record import Record, Text
from batchyard.model.section import PATH_PATTERN, Section

FIXED_FIELDS = (
    "array", "attended", "command", "dependency", "hold", "origin", "submit_dir", "submit_host",
    "submit_session",
)  # fmt: skip
"""Of a JobSpec: a policy may read these, but not change them."""


class SubmitPolicy(Section, frozen=True):
    """Python code whose `check(job)` may change or reject each job. Give either `source` or `file`."""

    source: Annotated[str, Meta(description="The code itself, which every user may read.")] = ""
    file: Annotated[str, Meta(pattern=PATH_PATTERN, description="Its path on each dispatcher's host.")] = ""
    options: Annotated[dict[str, str], Meta(description="Given to it as `job.options`.")] = {}
    timeout: Annotated[
        float, Meta(ge=0.1, le=600, description="A job is refused if its check takes more seconds than this.")
    ] = 5

    @property
    def enabled(self) -> bool:
        return bool(self.source or self.file)

    def check(self) -> None:
        """Raises ValueError."""
        if self.source and self.file:
            raise ValueError("give either source or file")
        try:
            compile(self.source.removeprefix("\ufeff"), "source", "exec", dont_inherit=True)
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(f"the source is not valid Python: {error}") from None


class Question(Record, frozen=True):
    owner: Identity
    spec: JobSpec
    script: Script | None
    default_partition: str
    by_administrator: bool
    id: int | None = None
    before: JobSpec | None = None
    """With `id`, for an update."""
    started: bool = False


class Verdict(Record, frozen=True):
    spec: JobSpec | None = None
    """None leaves it as it was."""
    notes: tuple[Text, ...] = ()
    rejection: Text | None = None
    fault: Text | None = None


def failure() -> RequestError:
    """Without the cause, which may quote what only administrators should see."""
    problem = "the site's submit policy failed; an administrator will find why in the dispatcher's log"
    return RequestError(ErrorCode.POLICY_FAILED, problem)
