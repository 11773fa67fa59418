import json

import parsl
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def square(n):
    return n * n


@parsl.bash_app
def record(*squares, outputs):
    return f"echo {sum(squares)} on $SLURM_JOB_NUM_NODES nodes in step $SLURM_STEP_ID >{outputs[0]}"


provider = SlurmProvider(
    "main", nodes_per_block=2, mem_per_node=1, walltime="00:10:00", launcher=SrunLauncher()
)
executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config([executor], strategy_period=0.5, usage_tracking=0)):
    record(*map(square, range(20)), outputs=[parsl.File("total")]).result()
    jobs = list(provider.resources)
    states = [status.state.name for status in provider.status(jobs)]
print(json.dumps({"jobs": jobs, "states": states}))
