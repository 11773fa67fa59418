import json
from datetime import timedelta

from simple_slurm import Slurm

squares = Slurm(
    array=range(1, 8, 2),
    cpus_per_task=2,
    job_name="squares",
    output=f"square-{Slurm.JOB_ARRAY_ID}",
    time=timedelta(days=1, minutes=5),
).sbatch(f"echo $(({Slurm.SLURM_ARRAY_TASK_ID} * {Slurm.SLURM_ARRAY_TASK_ID}))")
total = Slurm(dependency={"afterok": squares}, output="total").sbatch("cat square-* | paste -sd+")

slurm = Slurm(job_name="unwanted", begin="now+1hour", time="10")
unwanted = slurm.sbatch("true")
Slurm(ntasks=2, dependency={"afterok": total}, output="rank-%t").srun("printenv SLURM_PROCID")
slurm.squeue.update_squeue()
listed = slurm.squeue.jobs[unwanted]
slurm.scancel.cancel_job(unwanted)
print(json.dumps({"unwanted": unwanted, "listed": listed}))
