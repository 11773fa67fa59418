"""The SLURM_* variables of an allocation, a batch script, a step and a task.

Variables that only repeat a command's option, such as SLURM_GPUS or SLURM_EXPORT_ENV, are the command's to
set: they arrive in the inherited environment.
"""

from collections.abc import Sequence

from batchyard.model import hostlist, indexes
from batchyard.model.job import Condition, Job
from batchyard.model.step import Step

_OF_A_STEP = frozenset(
    b"""SLURM_STEP_ID SLURM_STEPID SLURM_STEP_NODELIST SLURM_STEP_NUM_NODES SLURM_STEP_NUM_TASKS
    SLURM_STEP_TASKS_PER_NODE SLURM_STEP_GPUS SLURM_STEP_RESV_PORTS SLURM_STEP_LAUNCHER_PORT
    SLURM_GPUS_ON_NODE SLURM_CPU_BIND SLURM_CPU_BIND_LIST SLURM_CPU_BIND_TYPE SLURM_CPU_BIND_VERBOSE
    SLURM_UMASK SLURM_TASK_PID PMI_FD PMI_RANK PMI_SIZE PMI_JOBID""".split()
)
_OF_A_JOB = _OF_A_STEP | frozenset(
    b"""SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID SLURM_ARRAY_TASK_COUNT SLURM_ARRAY_TASK_MIN
    SLURM_ARRAY_TASK_MAX SLURM_ARRAY_TASK_STEP SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE
    SLURM_CPUS_PER_TASK SLURM_OVERCOMMIT SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_GPUS_PER_TASK
    SLURM_JOB_GPUS SLURM_JOB_DEPENDENCY SLURM_JOB_ACCOUNT SLURM_JOB_QOS SLURM_RESTART_COUNT SLURM_GTIDS
    SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_CPUS_ON_NODE SLURMD_NODENAME
    SLURM_JOB_RESERVATION SLURM_LAUNCH_NODE_IPADDR SLURM_SRUN_COMM_HOST""".split()
)


def inherited(entries: bytes, job: int | None = None) -> dict[bytes, bytes]:
    """A command's environment, less what describes the step that it ran in, or any job but this one."""
    pairs = (entry.partition(b"=") for entry in entries.split(b"\0"))
    environment = {name: value for name, equals, value in pairs if name and equals}
    enclosing = environment.get(b"SLURM_JOB_ID")
    if enclosing is not None:
        for name in environment.keys() & (_OF_A_STEP if enclosing == str(job).encode() else _OF_A_JOB):
            del environment[name]
    return environment


def job_environment(job: Job, cluster: str) -> dict[str, str]:
    """What salloc's command gets, and the base of a script's and a step's."""
    spec, asked, shares = job.spec, job.spec.resources, job.allocation
    job_id, nodes, node_count = str(job.id), hostlist.compress(job.nodes), str(len(shares))
    variables = {
        "SLURM_CLUSTER_NAME": cluster,
        "SLURM_JOB_ID": job_id,
        "SLURM_JOBID": job_id,
        "SLURM_JOB_NAME": spec.name,
        "SLURM_JOB_PARTITION": spec.partition,
        "SLURM_JOB_NODELIST": nodes,
        "SLURM_NODELIST": nodes,
        "SLURM_JOB_NUM_NODES": node_count,
        "SLURM_NNODES": node_count,
        "SLURM_NODE_ALIASES": "(null)",
        "SLURM_JOB_CPUS_PER_NODE": hostlist.repeat_counts([len(share.cpus) for share in shares]),
        "SLURM_TASKS_PER_NODE": hostlist.repeat_counts(_task_slots(job)),
        "SLURM_SUBMIT_DIR": spec.submit_dir,
        "SLURM_SUBMIT_HOST": spec.submit_host,
    }
    if asked.tasks or asked.tasks_per_node:
        variables["SLURM_NTASKS"] = variables["SLURM_NPROCS"] = str(sum(share.tasks for share in shares))
    for name, value in (
        ("SLURM_JOB_ACCOUNT", spec.account or None),
        ("SLURM_JOB_RESERVATION", spec.reservation or None),
        ("SLURM_JOB_QOS", spec.qos or None),
        ("SLURM_NTASKS_PER_NODE", asked.tasks_per_node),
        ("SLURM_CPUS_PER_TASK", asked.cpus_per_task),
        (
            "SLURM_GPUS_PER_TASK",
            asked.gpus_per_task and f"{asked.gpu_type}:{asked.gpus_per_task}".lstrip(":"),
        ),
        ("SLURM_MEM_PER_NODE", asked.memory_per_node),
        ("SLURM_MEM_PER_CPU", asked.memory_per_cpu),
        ("SLURM_OVERCOMMIT", 1 if asked.overcommit else None),
        ("SLURM_RESTART_COUNT", job.attempt or None),
    ):
        if value is not None:
            variables[name] = str(value)
    if spec.dependency and spec.dependency.conditions:
        separator = "?" if spec.dependency.any_of else ","
        variables["SLURM_JOB_DEPENDENCY"] = separator.join(map(_condition, spec.dependency.conditions))
    if spec.array and job.array_task is not None:
        runs = spec.array.indexes
        variables["SLURM_ARRAY_JOB_ID"] = str(job.family)
        variables["SLURM_ARRAY_TASK_ID"] = str(job.array_task)
        variables["SLURM_ARRAY_TASK_COUNT"] = str(indexes.count(runs))
        variables["SLURM_ARRAY_TASK_MIN"] = str(runs[0][0])
        variables["SLURM_ARRAY_TASK_MAX"] = str(runs[-1][1])
        variables["SLURM_ARRAY_TASK_STEP"] = str(runs[0][2])
    return variables


def _task_slots(job: Job) -> list[int]:
    """With no task count given, MPI launchers are offered every CPU."""
    asked = job.spec.resources
    if asked.tasks or asked.tasks_per_node:
        return [share.tasks for share in job.allocation]
    return [max(share.tasks, len(share.cpus) // (asked.cpus_per_task or 1)) for share in job.allocation]


def _condition(condition: Condition) -> str:
    if condition.kind == "singleton":
        return condition.kind
    task = "" if condition.task is None else f"_{condition.task}"
    return f"{condition.kind}:{condition.job}{task}{f'+{condition.delay}' if condition.delay else ''}"


def _commas(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


def node_environment(job: Job, node: str, switch_path: str = "") -> dict[str, str]:
    """What every process started on a node gets."""
    return {
        "SLURMD_NODENAME": node,
        "SLURM_TOPOLOGY_ADDR": switch_path + node,
        "SLURM_TOPOLOGY_ADDR_PATTERN": "switch." * switch_path.count(".") + "node",
        "SLURM_JOB_UID": str(job.owner.uid),
        "SLURM_JOB_GID": str(job.owner.gid),
        "SLURM_JOB_USER": job.owner.user,
        "SLURM_PRIO_PROCESS": "0",
    }


def batch_environment(job: Job) -> dict[str, str]:
    share = job.allocation[0]
    variables = {
        "ENVIRONMENT": "BATCH",
        "HOSTNAME": share.node,
        "SLURM_CPUS_ON_NODE": str(len(share.cpus)),
        "SLURM_NODEID": "0",
        "SLURM_GTIDS": "0",
    }
    if share.gpus:
        variables["SLURM_JOB_GPUS"] = _commas(share.gpus)
        variables["SLURM_GPUS_ON_NODE"] = str(len(share.gpus))
    return variables


def step_environment(step: Step, node_index: int) -> dict[str, str]:
    share, asked = step.shares[node_index], step.spec.resources
    variables = {
        "SLURM_STEP_NODELIST": hostlist.compress(step.nodes),
        "SLURM_CPUS_ON_NODE": str(len(share.cpus)),
        "SLURM_NODEID": str(node_index),
        "SLURM_GTIDS": _commas(share.ranks),
    }
    for names, value in (
        (("SLURM_STEP_ID", "SLURM_STEPID"), step.id),
        (("SLURM_STEP_NUM_NODES", "SLURM_NNODES"), len(step.shares)),
        (("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"), step.task_count),
        (
            ("SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"),
            hostlist.repeat_counts([len(each.ranks) for each in step.shares]),
        ),
        (("SLURM_CPUS_PER_TASK",), asked.cpus_per_task),
        (("SLURM_DISTRIBUTION",), step.spec.distribution),
        (("SLURM_GPUS_ON_NODE",), len(share.gpus) or None),
    ):
        if value is not None:
            variables.update(dict.fromkeys(names, str(value)))
    return variables


def task_environment(rank: int, local_rank: int) -> dict[str, str]:
    return {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(local_rank)}


def gpu_environment(visible: Sequence[int], of_step: Sequence[int]) -> dict[str, str]:
    """For a node that has GPUs. `of_step` is the same GPUs by the node's own numbers, in a step."""
    return {"CUDA_VISIBLE_DEVICES": _commas(visible)} | (
        {"SLURM_STEP_GPUS": _commas(of_step)} if of_step else {}
    )


def hook_environment(job: Job, cluster: str, node: str, hook: str) -> dict[str, str]:
    """A prolog's or an epilog's. These run with privileges, so nothing of the user's environment is here."""
    wanted = ("SLURM_JOB", "SLURM_ARRAY", "SLURM_CLUSTER", "SLURM_NODELIST", "SLURM_RESTART", "SLURMD_")
    variables = job_environment(job, cluster) | node_environment(job, node)
    variables = {name: value for name, value in variables.items() if name.startswith(wanted)}
    variables["SLURM_JOB_WORK_DIR"] = job.spec.workdir
    variables["SLURM_SCRIPT_CONTEXT"] = f"{hook}_slurmd"
    for share in job.allocation + job.dropped:
        if share.node == node and share.gpus:
            variables["SLURM_JOB_GPUS"] = variables["CUDA_VISIBLE_DEVICES"] = _commas(share.gpus)
    return variables
