"""sbcast: copies a file to each of a job's nodes, as the input of a step with one task on each."""

import os
import stat

from batchyard.model.image import Image
from batchyard.model.job import JobSpec
from batchyard.model.process import Inheritance
from batchyard.model.resources import Resources
from batchyard.model.step import Program, StepSpec, TaskLaunch
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.interactive.srun import run_step
from batchyard.slurm.options import Option, OptionTable, standard_options
from batchyard.slurm.plans import AllocationPlan, SrunPlan
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import values

OPTIONS = OptionTable(
    "sbcast",
    "sbcast [OPTION...] SOURCE DEST",
    [
        Option("compress", "C", "TYPE", "Whether to compress it on its way.", True, support="hint"),
        Option("exclude", "", "PATHS", "libraries are not copied", support="refused"),
        Option("fanout", "F", "N", "How many nodes to send to at once.", support="hint"),
        Option("force", "f", help="Replace a file that is there.", variables=("SBCAST_FORCE",)),
        Option("jobid", "j", "ID", "The job whose nodes get it.", variables=("SLURM_JOB_ID",)),
        Option("preserve", "p", help="Keep its time of modification.", variables=("SBCAST_PRESERVE",)),
        Option("send-libs", "", "yes|no", "libraries are not copied", True, support="refused"),
        Option("size", "s", "BYTES", "How much to send at a time.", support="hint"),
        Option("timeout", "t", "SECONDS", "How long to wait for a node.", support="hint"),
        Option("verbose", "v", help="Log more.", support="hint"),
        *standard_options(),
    ],
)

# The file appears whole or not at all, so it may even be the source, on a shared file system.
_RECEIVE = b"""
target=$1 size=$2 mode=$3 time=$4 force=$5
fail() { printf 'sbcast: error: %s on %s: %s\\n' "$target" "$SLURMD_NODENAME" "$1" >&2; exit "$2"; }
if [ -d "$target" ] || { [ -e "$target" ] && [ -z "$force" ]; }; then fail 'File exists' 17; fi
draft=$(mktemp "$target.part.XXXXXX" 2>&1) || fail "${draft##*: }" 2
trap 'rm -f "$draft"' EXIT
cat >"$draft" && [ "$(wc -c <"$draft")" = "$size" ] || fail 'it did not arrive whole' 1
chmod "$mode" "$draft" && { [ -z "$time" ] || touch -d "@$time" "$draft"; } && mv -f "$draft" "$target"
"""


def _error(problem: str, exit_code: int = 1) -> CommandError:
    return CommandError(f"sbcast: error: {problem}", exit_code)


async def run(session: Session) -> int:
    if (parsed := await OPTIONS.read(session)) is None:
        return 0
    options, paths = dict(parsed[0]), parsed[1]
    if len(paths) != 2:
        raise CommandError(f"Need two file names, have {len(paths)} names")
    source, target = paths[0], os.path.join(session.cwd, paths[1])
    if target.endswith("/"):
        raise _error("Target filename cannot be a directory.")
    try:
        job = values.positive(options.get("jobid", ""))
    except ValueError:
        raise _error("Need a job id: run it within a job, or give --jobid=NUMBER") from None
    try:
        # Without O_NONBLOCK, a pipe would hold it up before it could be refused.
        size, mode, modified = await session.process.open(
            Stream.INPUT_FILE, source, os.O_RDONLY | os.O_NONBLOCK
        )
    except OSError as error:
        raise _error(f"Can't open `{source}`: {error.strerror}", 255) from None
    if not stat.S_ISREG(mode):
        raise _error(f"`{source}` is not a regular file", 255)
    time, force = str(modified) * ("preserve" in options), "force" * ("force" in options)
    arguments = map(os.fsencode, ("sbcast", target, str(size), f"{mode & 0o777:o}", time, force))
    launch = TaskLaunch(
        (Program((b"/bin/sh", b"-c", _RECEIVE, *arguments)),),
        "/",
        Inheritance(b"PATH=/usr/bin:/bin"),
        image=Image(""),
    )
    step = StepSpec("sbcast", Resources(tasks_per_node=1, gpus_per_node=0), overlap=True)
    plan = SrunPlan(AllocationPlan(JobSpec("sbcast", "/"), quiet=True), job, step, launch, source)
    session.be_patient()
    return (await run_step(session, plan, job, None))[1]
