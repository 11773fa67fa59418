import json
import os

from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    with (
        SLURMCluster(
            cores=2,
            processes=1,
            memory="1GiB",
            queue="main",
            walltime="00:10:00",
            log_directory="logs",
            nanny=False,
            scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        total = client.submit(sum, client.map(lambda n: n * n, range(100))).result()
        jobs = client.run(lambda: [os.environ[f"SLURM_{name}"] for name in ("JOB_ID", "CPUS_PER_TASK")])
        submitted = [job.job_id for job in cluster.workers.values()]
    print(json.dumps({"total": total, "workers": sorted(jobs.values()), "submitted": sorted(submitted)}))
