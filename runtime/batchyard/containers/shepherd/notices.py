"""The lines that tell a user why a job or step was ended. Tools match them, so they are Slurm's."""

import time

from batchyard.model.job import JobState
from batchyard.model.step import BATCH_STEP, Step, step_name

_CAUSES = {
    JobState.TIMEOUT: " DUE TO TIME LIMIT",
    JobState.DEADLINE: " DUE TO TIME LIMIT",
    JobState.NODE_FAIL: " DUE TO NODE FAILURE",
    JobState.PREEMPTED: " DUE TO PREEMPTION",
    JobState.REQUEUED: " DUE TO JOB REQUEUE",
    JobState.PENDING: " DUE TO JOB REQUEUE",
}


def cancelled(step: Step, node: str, why: JobState) -> str:
    subject = f"JOB {step.job}" if step.id == BATCH_STEP else f"STEP {step.job}.{step.id}"
    return (
        f"*** {subject} ON {node} CANCELLED AT {time.strftime('%Y-%m-%dT%H:%M:%S')}{_CAUSES.get(why, '')} ***"
    )


def out_of_memory(step: Step) -> str:
    return (
        f"Detected 1 oom-kill event(s) in StepId={step.job}.{step_name(step.id)}. "
        "Some of your processes may have been killed by the cgroup out-of-memory handler."
    )
