import json
import os
import subprocess
import time
from pathlib import Path

import submitit


def place():
    environment = submitit.JobEnvironment()
    submitit.helpers.TorchDistributedEnvironment().export()
    ranks = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
    return [*ranks, environment.node, environment.hostnames, os.environ["MASTER_ADDR"]]


class Summing(submitit.helpers.Checkpointable):
    """Stops half way on its first run, until it is told that its time is nearly up."""

    def __init__(self):
        self.done, self.total, self.runs = 0, 0, []

    def __call__(self, last):
        self.runs.append([int(os.environ.get("SLURM_RESTART_COUNT", 0)), self.done])
        while self.done < last:
            if self.done == last // 2 and len(self.runs) == 1:
                Path(f"half-of-{last}").touch()
                time.sleep(600)
            self.done += 1
            self.total += self.done
        return [self.total, self.runs]


def executor(**parameters):
    made = submitit.AutoExecutor("logs/%j")
    made.update_parameters(timeout_min=30, mem_gb=0.5, **parameters)
    return made


resumed = executor().map_array(Summing(), [100, 200])
powers = executor(slurm_array_parallelism=2).map_array(pow, [2, 3, 4], [5, 4, 3])
spread = executor(nodes=2, tasks_per_node=2, cpus_per_task=2, slurm_nodelist="n[2-3]").submit(place)
failing = executor().submit(divmod, 1, 0)
unwanted = executor(slurm_additional_parameters={"hold": True}).submit(place)
unwanted.cancel()
for job, last in zip(resumed, [100, 200], strict=True):
    while not Path(f"half-of-{last}").exists():
        time.sleep(0.1)
    subprocess.run(["scancel", job.job_id, "--signal", "USR2"], check=True)

found = {
    "powers": [job.result() for job in powers],
    "places": spread.results(),
    "error": "ZeroDivisionError" in str(failing.exception()),
    "resumed": [job.result() for job in resumed],
    "cancelled": unwanted.get_info()["State"].split()[0],
    "logs": [job.stdout().count("Starting with JobEnvironment") for job in resumed],
}
print(json.dumps(found))
