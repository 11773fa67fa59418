import json
from datetime import timedelta
from pathlib import Path

from psij import Job, JobAttributes, JobExecutor, JobSpec, JobState, ResourceSpecV1
from psij.executors.batch.slurm import SlurmExecutorConfig

config = SlurmExecutorConfig(
    work_directory=Path.cwd(), queue_polling_interval=1, initial_queue_polling_delay=0
)
executor = JobExecutor.get_instance("slurm", config=config)


def submit(name, command, **settings):
    attributes = JobAttributes(duration=timedelta(minutes=5), queue_name="main")
    spec = JobSpec(
        "/bin/sh",
        ["-c", command],
        Path.cwd(),
        name,
        stdout_path=Path(name),
        attributes=attributes,
        **settings,
    )
    job = Job(spec)
    executor.submit(job)
    return job


shape = ResourceSpecV1(node_count=2, processes_per_node=2, memory=500 * 2**20)
jobs = {
    "ranks": submit("ranks", "echo $SLURM_PROCID $SLURM_NODEID", launcher="srun", resources=shape),
    "clean": submit(
        "clean", "echo $GIVEN [$PYTEST_VERSION]", inherit_environment=False, environment={"GIVEN": "yes"}
    ),
    "failing": submit("failing", "exit 3"),
    "unwanted": submit("unwanted", "sleep 600"),
}
jobs["unwanted"].wait(target_states=[JobState.ACTIVE])
jobs["unwanted"].cancel()
ends = {name: job.wait() for name, job in jobs.items()}
print(json.dumps({name: [str(end.state), end.exit_code] for name, end in ends.items()}))
