"""The commands, by the name under which the thin client is called."""

from batchyard.slurm.accounting import sacctmgr, sreport
from batchyard.slurm.control import scancel, scontrol
from batchyard.slurm.interactive import salloc, sbcast, srun
from batchyard.slurm.reports import sacct, sdiag, sinfo, sprio, squeue, sshare, sstat
from batchyard.slurm.session import Command
from batchyard.slurm.submit import sbatch

COMMANDS: dict[str, Command] = {
    "sbatch": sbatch.run,
    "srun": srun.run,
    "salloc": salloc.run,
    "sbcast": sbcast.run,
    "scancel": scancel.run,
    "scontrol": scontrol.run,
    "squeue": squeue.run,
    "sinfo": sinfo.run,
    "sacct": sacct.run,
    "sstat": sstat.run,
    "sdiag": sdiag.run,
    "sprio": sprio.run,
    "sshare": sshare.run,
    "sacctmgr": sacctmgr.run,
    "sreport": sreport.run,
}
