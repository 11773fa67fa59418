"""Requests that change nothing."""

from batchyard.dispatcher.core import earlier, forecasts, paging, selection
from batchyard.dispatcher.core.events import Asked, Refer, ReplyFromStore, Wait
from batchyard.dispatcher.core.newsfeed import NEWS
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter, RefSet
from batchyard.model.job import Job, JobRef, JobState, Script
from batchyard.model.summary import summarise
from batchyard.transport import requests
from batchyard.transport.requests import Cluster, GetHistory, Jobs


def get_jobs(state: State, call: Asked, request: requests.GetJobs) -> Jobs:
    if request.forecast and not (request.page and request.page.first):
        forecasts.require(state, call)
    else:
        forecasts.refresh(state)
    wanted, next_page = request.filter, None
    finished = request.finished or bool(wanted.states)
    if wanted.refs:
        named = {job.id: job for ref in wanted.refs for job, _ in selection.resolve(state, ref)}
        parts = map(RefSet(wanted.refs).narrow, named.values())
        jobs = wanted.sieve()(job for job in parts if job and (finished or job.active))
    else:
        jobs, next_page = paging.cut(state.jobs if finished else state.queue, request.page, wanted.sieve())
    steps = [step for job in jobs for step in state.steps.get(job.id, {}).values()] if request.steps else []
    return Jobs(jobs, steps, next_page=next_page)


def get_history(state: State, call: Asked, request: GetHistory) -> Jobs:
    raise Refer(ReplyFromStore(call, request))


def get_script(state: State, call: Asked, request: requests.GetScript) -> Script:
    job = selection.controlled(state, call, request.job)
    script = state.families[job.family].script
    if script is None:
        raise RequestError(ErrorCode.INVALID_REQUEST, f"job {job.ref} has no batch script")
    return script


def wait_ready(state: State, call: Asked, request: requests.WaitReady) -> Job:
    job = selection.one(state, request.job)
    if job.state is JobState.PENDING or (job.configuring and not request.configuring):
        raise Wait(job.family)
    return job


def _active(state: State, ref: JobRef) -> bool:
    if ref.tasks is None and ref.id in state.families:
        return state.families[ref.id].active > 0
    named = selection.resolve(state, ref)
    if not named and (ref.id in state.jobs or not 0 < ref.id < state.next_job_id):
        raise selection.unknown(ref)
    return any(job.active for job, _ in named)


def wait_ended(state: State, call: Asked, request: requests.WaitEnded) -> Jobs:
    if not request.jobs:
        return Jobs([])
    # Waiting on the last, which tends to end last, keeps the list from being gone through at every end.
    for ref in [ref for ref in request.jobs if _active(state, ref)][-1:]:
        raise Wait(ref.id)
    raise Refer(ReplyFromStore(call, GetHistory(JobFilter(request.jobs))))


def get_cluster(state: State, call: Asked, request: requests.GetCluster) -> Cluster:
    nodes = list(state.nodes.values()) if request.nodes else []
    active = [each for each in state.reservations.values() if nodes and each.active(state.now)]
    reserved = {name for each in active for name in each.nodes}
    under_maintenance = {name for each in active if "MAINT" in each.flags for name in each.nodes}
    for node in nodes:
        cpus, memory, node.completing = 0, 0, False
        gpus: list[int] = []
        for job, share in state.occupants[node.name].items():
            cpus += len(share.cpus)
            memory += share.memory
            gpus += share.gpus
            node.completing |= state.jobs[job].completing
        node.allocated_cpus, node.allocated_memory, node.allocated_gpus = cpus, memory, tuple(sorted(gpus))
        node.reserved, node.maintenance = node.name in reserved, node.name in under_maintenance
        if node.gres or node.allocated_gres:
            node.allocated_gres = {
                key: count - state.pool.slots[node.name].gres[key] for key, count in node.gres.items()
            }
    return Cluster(
        earlier.manifest(state.manifest) if call.earlier else state.manifest,
        nodes,
        state.address,
        state.started,
        state.epoch,
        state.next_job_id,
        state.store_problem,
        count_jobs(state) if request.nodes else {},
        reservations=list(state.reservations.values()),
        partition_states={name: each.state for name, each in state.partition_overrides.items()},
    )


def count_jobs(state: State) -> dict[str, int]:
    placed = {job for shares in state.occupants.values() for job in shares} | state.leaving_switch
    counts = dict.fromkeys(("configuring", "running", "suspended", "completing"), 0)
    for job in placed:
        counts[state.jobs[job].shown_state.lower()] += 1
    return {"pending": state.queued_tasks - len(placed)} | counts


def watch(state: State, call: Asked, request: requests.Watch) -> requests.News:
    changed = state.news.since(request.cursor)
    if changed == []:
        raise Wait(NEWS)
    families = state.origins.values() if changed is None else changed
    summaries = [summarise(state.families[family].records) for family in families]
    return requests.News(state.news.cursor, summaries, whole=changed is None)
