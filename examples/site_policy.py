"""A submit policy. docs/site-policy.md says how to put it in force."""

from batchyard.plugins.submit import Job

INTERACTIVE_MINUTES = 8 * 60


def check(job: Job) -> None:
    gpu_partition = job.options.get("gpuPartition", "gpu")

    if job.wants_gpus and not job.partition:
        job.partition = gpu_partition
        job.tell(f"this job asks for GPUs, so it goes to the {gpu_partition} partition")

    if gpu_partition in job.partitions and not job.wants_gpus:
        job.reject(f"the {gpu_partition} partition is for jobs that ask for GPUs, as with --gpus=1")

    interactive = job.script is None
    too_long = not job.time_limit or job.time_limit > INTERACTIVE_MINUTES
    if interactive and too_long and not job.by_administrator:
        job.time_limit = INTERACTIVE_MINUTES
        job.tell(f"interactive jobs end after {INTERACTIVE_MINUTES // 60} hours")
