"""Jobs, nodes and partitions as --json gives them."""

from os.path import join

from batchyard.model.job import Job
from batchyard.model.manifest import Partition
from batchyard.model.node import Node
from batchyard.model.resources import Share
from batchyard.model.units import parse_quantity
from batchyard.slurm.options import SLURM_VERSION
from batchyard.slurm.reports import gres_facts, job_facts, node_facts, policy_facts, preemption_facts, values
from batchyard.slurm.reports.documents import Document
from batchyard.slurm.reports.view import View
from batchyard.transport.requests import Cluster


def _unused(*groups: tuple[object, str]) -> Document:
    """The keys of features that do not exist here, grouped by what Slurm gives when they are unused."""
    return {key: value for value, keys in groups for key in keys.split()}


_UNUSED_JOB = _unused(
    (
        "",
        "admin_comment batch_features burst_buffer burst_buffer_state cluster_features container "
        "federation_origin federation_siblings_active federation_siblings_viable "
        "mcs_label het_job_id_set system_comment tres_bind "
        "tres_freq tres_per_socket",
    ),
    (
        0,
        "association_id delay_boot max_cpus tasks_per_board het_job_id het_job_offset sockets_per_board",
    ),
    (
        None,
        "core_spec thread_spec cpu_frequency_minimum cpu_frequency_maximum profile "
        "cpu_frequency_governor tasks_per_core tasks_per_socket threads_per_core",
    ),
    (False, "reboot"),
    ((), "flags"),
    (("SHOW_ALL", "SHOW_DETAIL", "SHOW_LOCAL"), "show_flags"),
)
_UNUSED_NODE = _unused(
    ("", "burstbuffer_network_address comment extra mcs_label"),
    (0, "cpu_binding"),
    (1, "boards threads"),
    (None, "owner"),
    ("N/A", "gres_drained"),
    ("invalid", "next_state_after_reboot"),
    ((), "next_state_after_reboot_flags"),
)
_UNUSED_PARTITION = _unused(
    ("", "allowed_allocation_nodes alternative"),
    (None, "over_time_limit"),
    (-1, "maximum_cpus_per_node"),
)


def job(job: Job, view: View) -> Document:
    spec, resources, totals = job.spec, job.spec.resources, job_facts.totals(job)
    group = job_facts.is_group(job, view)
    reason = job_facts.reason(job, view)

    def path(pattern: str | None) -> str:
        return join(spec.workdir, pattern) if pattern else ""

    document: Document = {
        "job_id": job.id,
        "name": spec.name,
        "job_state": job.shown_state,
        "state_reason": job.reason,
        "state_description": "" if reason == job.reason else reason,
        "account": spec.account,
        "accrue_time": job.accruing_since,
        "array_job_id": job.array_id or 0,
        "array_task_id": None if group else job.array_task,
        "array_max_tasks": job.throttle,
        "array_task_string": job_facts.array_tasks(job, view) if group else "",
        "batch_flag": job.batch,
        "batch_host": job_facts.batch_host(job),
        "billable_tres": float(totals.billed) if job.allocation else None,
        "cluster": view.cluster,
        "command": spec.command,
        "comment": spec.comment,
        "cpus": totals.cpus,
        "cpus_per_task": resources.cpus_per_task,
        "current_working_directory": spec.workdir,
        "deadline": spec.deadline,
        "dependency": job_facts.dependency(job, view),
        "derived_exit_code": job.derived_status,
        "eligible_time": job.eligible,
        "end_time": job_facts.end(job, view),
        "excluded_nodes": values.hosts(resources.excluded_nodes),
        "exit_code": job.status,
        "gres_detail": list(filter(None, map(gres_facts.of_share, job.allocation))),
        "group_id": job.owner.gid,
        "group_name": job.owner.group,
        "last_sched_evaluation": job.started or job.submitted,
        "licenses": spec.licenses,
        "time_minimum": spec.time_min,
        "max_nodes": resources.max_nodes or 0,
        "memory_per_cpu": resources.memory_per_cpu,
        "memory_per_node": resources.memory_per_node,
        "minimum_cpus_per_node": job_facts.min_cpus_per_node(job.spec.resources),
        "nice": spec.nice or None,
        "node_count": totals.nodes,
        "nodes": job_facts.node_list(job),
        "partition": job.shown_partition,
        "priority": job.priority,
        "qos": job_facts.qos(job),
        "requeue": bool(spec.requeue),
        "required_nodes": values.hosts(resources.required_nodes),
        "resize_time": job.resized,
        "resv_name": spec.reservation,
        "preempt_time": job.preempted_at,
        "suspend_time": job.suspended_at,
        "pre_sus_time": job_facts.run_before_suspension(job),
        "restart_cnt": job.attempt,
        "shared": "none" if resources.exclusive else None,
        "standard_error": path(spec.streams.stderr),
        "standard_input": path(spec.streams.stdin or "/dev/null") if job.batch else "",
        "standard_output": path(spec.streams.stdout),
        "start_time": job_facts.start(job, view),
        "submit_time": job.submitted,
        "tasks": job_facts.task_count(job),
        "tasks_per_node": resources.tasks_per_node or 0,
        "time_limit": spec.time_limit or None,
        "tres_alloc_str": values.tres(totals, job_facts.QUEUE_TRES) if job.allocation else "",
        "tres_per_node": gres_facts.per_node(resources),
        "tres_per_job": gres_facts.per_job(resources),
        "cpus_per_tres": gres_facts.cpus_per_gpu(resources),
        "memory_per_tres": gres_facts.memory_per_gpu(resources),
        "features": job_facts.features(job),
        "prefer": resources.prefer,
        "minimum_tmp_disk_per_node": resources.tmp_disk,
        "sockets_per_node": resources.sockets_per_node,
        "cores_per_socket": resources.cores_per_socket,
        "contiguous": resources.contiguous,
        "tres_per_task": gres_facts.per_task(resources),
        "tres_req_str": values.tres(job.requested, job_facts.QUEUE_TRES),
        "user_id": job.owner.uid,
        "user_name": job.owner.user,
        "wckey": spec.wckey,
    }
    if job.allocation:
        document["job_resources"] = {
            "nodes": job_facts.node_list(job),
            "allocated_cpus": totals.cpus,
            "allocated_hosts": totals.nodes,
            "allocated_nodes": [_share(share) for share in job_facts.shares(job)],
        }
    return document | _UNUSED_JOB


def _share(share: Share) -> Document:
    return {
        "sockets": {str(cpu): {"cores": {"0": "allocated"}} for cpu in share.cpus},
        "nodename": share.node,
        "cpus_used": 0,
        "memory_used": 0,
        "memory_allocated": share.memory,
    }


def node(node: Node) -> Document:
    return {
        "name": node.name,
        "state": node_facts.base(node).name.lower(),
        "state_flags": node_facts.flags(node),
        "address": node_facts.address(node),
        "alloc_cpus": node.allocated_cpus,
        "alloc_memory": node.allocated_memory,
        "architecture": node.architecture,
        "boot_time": node.booted,
        "cpu_load": round(node.load * 100),
        "cpus": node.cpus,
        "free_memory": node.free_memory,
        "gres": gres_facts.of_node(node),
        "gres_used": gres_facts.used_on(node),
        "hostname": node.name,
        "idle_cpus": node.cpus - node.allocated_cpus,
        "last_busy": node.last_busy,
        "operating_system": node.system,
        "partitions": node.partitions,
        "port": node_facts.port(node),
        "real_memory": node.memory,
        "reason": node.reason,
        "reason_changed_at": node.reason_time,
        "reason_set_by_user": node.reason_user or None,
        "slurmd_start_time": node.service_started,
        "slurmd_version": SLURM_VERSION,
        "sockets": node_facts.sockets(node),
        "cores": node_facts.cores(node),
        "features": node_facts.features(node),
        "active_features": node_facts.features(node),
        "temporary_disk": node.tmp_disk,
        "weight": node.weight,
        "tres": values.tres(node_facts.capacity([node]), node_facts.NODE_TRES),
        "tres_used": values.tres(node_facts.allocated(node), node_facts.ALLOCATED_TRES) or None,
        "tres_weighted": float(node.allocated_cpus),
        **_UNUSED_NODE,
    }


def partition(partition: Partition, cluster: Cluster) -> Document:
    spec, nodes = cluster.manifest.spec, node_facts.members(cluster, partition)
    totals = policy_facts.billed(spec, partition, node_facts.capacity(nodes))
    return {
        "name": partition.name,
        "flags": ["default"] if partition.name == spec.default_partition else [],
        "nodes": node_facts.names(nodes),
        "default_memory_per_cpu": spec.memory_per_cpu(partition),
        "default_memory_per_node": partition.default_memory_per_node
        and parse_quantity(partition.default_memory_per_node),
        "default_time_limit": None if partition.default_time is None else partition.default_minutes or -1,
        "max_time_limit": partition.max_minutes or -1,
        "maximum_nodes_per_job": partition.max_nodes or -1,
        "state": partition.state,
        "priority_tier": partition.priority_tier,
        "preemption_grace_time": partition.grace_seconds,
        "preemption_mode": preemption_facts.mode(spec, partition)
        .lower()
        .replace("off", "disabled")
        .split(","),
        "total_cpus": totals.cpus,
        "total_nodes": totals.nodes,
        "tres": values.tres(totals, job_facts.QUEUE_TRES),
        **policy_facts.document(partition),
        **_UNUSED_PARTITION,
    }
