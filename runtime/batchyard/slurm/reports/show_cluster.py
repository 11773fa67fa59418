"""The lines of `scontrol show node`, `partition` and `config`."""

from collections.abc import Iterator

from batchyard.model import licenses, tres
from batchyard.model.limits import MAX_TASKS_PER_NODE
from batchyard.model.manifest import Partition
from batchyard.model.node import Node
from batchyard.model.units import parse_quantity
from batchyard.slurm.options import SLURM_VERSION
from batchyard.slurm.reports import gres_facts, policy_facts, preemption_facts, values
from batchyard.slurm.reports import node_facts as facts
from batchyard.slurm.reports.job_facts import QUEUE_TRES
from batchyard.slurm.reports.values import NULL
from batchyard.slurm.reports.view import View
from batchyard.transport.requests import Cluster


def node_lines(node: Node, view: View, *, details: bool) -> Iterator[str]:
    def since(seconds: int) -> str:
        return view.clock(seconds) if seconds else "None"

    load, free = (f"{node.load:.2f}", str(node.free_memory)) if node.incarnation else ("N/A", "N/A")
    architecture = f"Arch={node.architecture} " if node.architecture else ""
    yield f"NodeName={node.name} {architecture}CoresPerSocket={facts.cores(node)} "
    yield f"CPUAlloc={node.allocated_cpus} CPUEfctv={node.cpus} CPUTot={node.cpus} CPULoad={load}"
    yield f"AvailableFeatures={facts.features(node) or NULL}"
    yield f"ActiveFeatures={facts.features(node) or NULL}"
    yield f"Gres={gres_facts.of_node(node) or NULL}"
    if details:
        yield "GresDrain=N/A"
    if details and (node.gpus or node.gres):
        yield f"GresUsed={gres_facts.used_on(node)}"
    yield (
        f"NodeAddr={facts.address(node)} NodeHostName={node.name} Port={facts.port(node)} "
        f"Version={SLURM_VERSION}"
    )
    if node.system:
        yield f"OS={node.system} "
    yield (
        f"RealMemory={node.memory} AllocMem={node.allocated_memory} FreeMem={free} "
        f"Sockets={facts.sockets(node)} Boards=1"
    )
    state = "+".join([facts.base(node).name, *facts.flags(node)])
    sizes = f"ThreadsPerCore=1 TmpDisk={node.tmp_disk} Weight={node.weight}"
    yield f"State={state} {sizes} Owner=N/A MCS_label=N/A"
    if node.partitions:
        yield f"Partitions={','.join(node.partitions)} "
    yield f"BootTime={since(node.booted)} SlurmdStartTime={since(node.service_started)}"
    yield f"LastBusyTime={view.clock(node.last_busy or node.service_started)}"
    yield f"CfgTRES={values.tres(facts.capacity([node]), facts.NODE_TRES)}"
    yield f"AllocTRES={values.tres(facts.allocated(node), facts.ALLOCATED_TRES)}"
    yield "CapWatts=n/a"
    yield "CurrentWatts=0 AveWatts=0"
    yield "ExtSensorsJoules=n/s ExtSensorsWatts=0 ExtSensorsTemp=n/s"
    if node.reason:
        yield f"Reason={node.reason} [{node.reason_user}@{view.clock(node.reason_time)}]"


def partition_lines(partition: Partition, cluster: Cluster) -> Iterator[str]:
    spec, nodes = cluster.manifest.spec, facts.members(cluster, partition)
    totals = policy_facts.billed(spec, partition, facts.capacity(nodes))
    default_time = "NONE" if partition.default_time is None else values.limit(partition.default_minutes)
    yield f"PartitionName={partition.name}"
    yield policy_facts.access(partition)
    default = "YES" if partition.name == spec.default_partition else "NO"
    yield f"AllocNodes=ALL Default={default} QoS={partition.qos or 'N/A'}"
    yield (
        f"DefaultTime={default_time} DisableRootJobs=NO ExclusiveUser=NO "
        f"GraceTime={partition.grace_seconds} Hidden=NO"
    )
    yield (
        f"MaxNodes={partition.max_nodes or 'UNLIMITED'} MaxTime={values.limit(partition.max_minutes)} "
        f"MinNodes={partition.min_nodes} LLN=NO MaxCPUsPerNode=UNLIMITED"
    )
    yield f"Nodes={facts.names(nodes) or NULL}"
    yield (
        f"PriorityJobFactor={partition.priority_job_factor} PriorityTier={partition.priority_tier} "
        f"RootOnly={'YES' if partition.root_only else 'NO'} "
        f"ReqResv=NO OverSubscribe={preemption_facts.oversubscribe(partition)}"
    )
    yield f"OverTimeLimit=NONE PreemptMode={preemption_facts.mode(spec, partition)}"
    yield (
        f"State={partition.state} TotalCPUs={totals.cpus} TotalNodes={totals.nodes} SelectTypeParameters=NONE"
    )
    per_gpu = {
        "DefCpuPerGPU": partition.default_cpus_per_gpu,
        "DefMemPerGPU": partition.default_memory_per_gpu and parse_quantity(partition.default_memory_per_gpu),
    }
    yield f"JobDefaults={','.join(f'{name}={amount}' for name, amount in per_gpu.items() if amount) or NULL}"
    per_node = partition.default_memory_per_node
    memory = f"Node={parse_quantity(per_node)}" if per_node else f"CPU={spec.memory_per_cpu(partition)}"
    yield f"DefMemPer{memory} {policy_facts.most_memory(partition)}"
    yield f"TRES={values.tres(totals, QUEUE_TRES) or NULL}"
    if partition.billing_weights:
        yield f"TRESBillingWeights={policy_facts.billing_weights(partition)}"


def configuration(cluster: Cluster, view: View) -> str:
    """Only the settings that mean something here, by Slurm's names."""
    spec = cluster.manifest.spec
    jobs, containers, power, timeouts = spec.jobs, spec.containers, spec.power, spec.timeouts
    check = spec.health_check
    saves_power = any(node_set.min_replicas is not None for node_set in spec.node_sets)
    default = next((p for p in spec.partitions if p.name == spec.default_partition), None)
    gres = {key.partition(":")[0] for each in spec.node_sets for key in (*each.gres, *["gpu"] * each.gpus)}
    settings = {
        "AccountingStorageEnforce": policy_facts.enforced(spec),
        "AccountingStorageTRES": ",".join(
            ["cpu,mem,energy,node,billing,fs/disk,vmem,pages", *tres.declared(spec)]
        ),
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStoreFlags": "job_comment",
        "BOOT_TIME": view.clock(cluster.started),
        "ClusterName": cluster.manifest.metadata.name,
        "DefMemPerCPU": spec.memory_per_cpu(default) if default else "",
        "Epilog": containers.epilog,
        "FirstJobId": 1,
        "GresTypes": ",".join(sorted(gres)),
        "HealthCheckInterval": f"{check.interval_seconds if check.program else 0:.0f} sec",
        "HealthCheckNodeState": "ALLOC,MIXED"
        if check.node_state == "allocated"
        else check.node_state.upper(),
        "HealthCheckProgram": check.program,
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobFileAppend": 0,
        "JobRequeue": int(jobs.requeue),
        "KillOnBadExit": 0,
        "KillWait": f"{timeouts.kill_wait:.0f} sec",
        "Licenses": licenses.render(spec.licenses),
        "MailProg": jobs.mail_program,
        "MaxArraySize": jobs.max_array_size,
        "MaxJobCount": jobs.max_count,
        "MaxMemPerNode": "UNLIMITED",
        "MaxTasksPerNode": MAX_TASKS_PER_NODE,
        "MessageTimeout": f"{timeouts.message:.0f} sec",
        "MinJobAge": f"{jobs.keep_finished_seconds} sec",
        "MpiDefault": "none",
        "NEXT_JOB_ID": cluster.next_job_id,
        "OverTimeLimit": "0 min",
        **preemption_facts.settings(spec),
        **policy_facts.settings(spec),
        "PrivateData": "none",
        "ProctrackType": f"proctrack/{containers.plugin}",
        "Prolog": containers.prolog,
        "PrologEpilogTimeout": f"{timeouts.hook:.0f}",
        "PropagateResourceLimits": "ALL",
        "ResumeProgram": power.resume_program,
        "ResumeTimeout": f"{power.resume_timeout:.0f} sec",
        "ReturnToService": 2,
        "SchedulerTimeSlice": f"{spec.preemption.time_slice_seconds} sec",
        "SchedulerType": f"sched/{spec.scheduler.plugin}",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_MEMORY",
        "SlurmctldHost[0]": cluster.address.host,
        "SlurmctldPort": cluster.address.port,
        "SlurmdTimeout": f"{timeouts.node:.0f} sec",
        "SLURM_VERSION": SLURM_VERSION,
        "SuspendProgram": power.suspend_program,
        "SuspendTime": f"{power.idle_seconds:.0f} sec" if saves_power else "INFINITE",
        "SuspendTimeout": f"{power.suspend_timeout:.0f} sec",
        "SwitchType": f"switch/{spec.switch.plugin}",
        "TaskEpilog": containers.task_epilog,
        "TaskProlog": containers.task_prolog,
        "TmpFS": containers.tmp_dir,
        "TopologyPlugin": f"topology/{spec.topology.plugin_name}".replace("/flat", "/none"),
        "UnkillableStepTimeout": f"{timeouts.unkillable:.0f} sec",
    }
    lines = "".join(f"{name:<23} = {NULL if value == '' else value}\n" for name, value in settings.items())
    return (
        f"Configuration data as of {view.clock(view.now)}\n{lines}\n"
        f"Slurmctld(primary) at {cluster.address.host} is UP\n"
    )
