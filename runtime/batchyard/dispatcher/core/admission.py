"""Checks a submission, fills in its defaults and queues it."""

from functools import lru_cache

from msgspec.structs import replace

from batchyard.dispatcher.core import (
    accounts,
    alternatives,
    dependencies,
    entitlement,
    forecasts,
    hardware,
    images,
    mail,
    partition_states,
    reservations,
    scheduling,
    site_policy,
    time_range,
)
from batchyard.dispatcher.core.access import is_administrator, require_administrator
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.family import Family
from batchyard.dispatcher.core.fit import check_fit, requested
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes, licenses, limits
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobSpec, Reason, Script
from batchyard.model.manifest import Partition
from batchyard.model.process import Inheritance
from batchyard.transport.requests import GetHistory, Submission, Submit, Submitted


def submit(state: State, call: Asked, request: Submit) -> Submitted:
    submissions = request.submissions
    if len(submissions) > limits.MAX_JOBS_PER_REQUEST:
        raise RequestError(ErrorCode.TOO_LARGE, f"a request may hold {limits.MAX_JOBS_PER_REQUEST} jobs")
    earlier = _earlier(state, call, submissions)
    submissions, notes = site_policy.screen(state, call, submissions, earlier)
    submitted = _submit(state, call, replace(request, submissions=submissions), earlier)
    return replace(submitted, notes=notes) if notes else submitted


def _submit(state: State, call: Asked, request: Submit, earlier: dict[str, int]) -> Submitted:
    submissions = request.submissions
    dependencies.recall(state, call, (each.spec.dependency for each in submissions))
    submissions = tuple(each for each in submissions if each.spec.origin not in earlier)
    specs = _admit_all(state, call, submissions)
    entitlement.check_submitted(state, call.caller.user, specs)
    tasks = sum(indexes.count(spec.array.indexes) if spec.array else 1 for spec in specs)
    most = state.manifest.spec.jobs.max_count
    if state.queued_tasks + tasks > most:
        raise RequestError(ErrorCode.QUEUE_FULL, f"the queue may hold at most {most} jobs and array tasks")
    if request.test_only:
        ids = tuple(range(state.next_job_id, state.next_job_id + len(specs)))
        return Submitted(ids, _forecast(state, call, specs[0]) if len(specs) == 1 else None)
    jobs = [_queue(state, call, spec, each.script) for spec, each in zip(specs, submissions, strict=True)]
    new = iter(jobs)
    ids = tuple(earlier.get(each.spec.origin) or next(new).id for each in request.submissions)
    if len(jobs) == 1 and not jobs[0].batch:
        scheduling.advance(state)
        if jobs[0].under_way:
            return Submitted(ids, jobs[0])
    return Submitted(ids)


def _earlier(state: State, call: Asked, submissions: tuple[Submission, ...]) -> dict[str, int]:
    """The ids of those that were submitted before, by origin."""
    uid, origins = call.caller.uid, tuple(each.spec.origin for each in submissions if each.spec.origin)
    if len(set(origins)) < len(origins) or "\0" in "".join(origins):
        raise RequestError(ErrorCode.INVALID_REQUEST, "origins must differ, and hold no NUL character")
    stored = call.recall(GetHistory(JobFilter(uids=(uid,), origins=origins))).jobs if origins else []
    held = {origin: state.origins[uid, origin] for origin in origins if (uid, origin) in state.origins}
    return {job.spec.origin: job.family for job in stored} | held


def _forecast(state: State, call: Asked, spec: JobSpec) -> Job:
    job = Job(state.next_job_id, call.caller, spec, False, requested(state, spec), int(state.now))
    return forecasts.try_out(state, call, job)


def _admit_all(state: State, call: Asked, submissions: tuple[Submission, ...]) -> list[JobSpec]:
    """The jobs of a sweep differ only in their scripts, so they share one verdict and one spec."""
    specs: list[JobSpec] = []
    last = None
    for each in submissions:
        if each.script:
            _check_script(each.script)
        alike = last == (last := (each.spec, each.script is None))
        specs.append(specs[-1] if alike else _admit(state, call, each))
    return specs


def _admit(state: State, call: Asked, submission: Submission) -> JobSpec:
    spec, script = submission.spec, submission.script
    if spec.array:
        _check_array(state, spec, script)
    if spec.dependency:
        dependencies.check(state, spec.dependency, call.history)
    if spec.nice < 0:
        require_administrator(state, call, "give a negative nice value")
    spec = accounts.with_defaults(state, call.caller.user, spec)
    if spec.reservation:
        spec = reservations.admit(state, spec, call.caller)
    spec = complete(state, partition_states.admit(state, spec), batch=script is not None)
    spec = accounts.with_default_qos(state, call.caller.user, spec)
    if spec.priority and not is_administrator(state, call):
        spec = replace(spec, priority=0)  # passed over as in Slurm, since portals send one for everybody
    spec = entitlement.admit(state, call.caller, spec, timed=submission.spec.time_limit is not None)
    spec = alternatives.drawn_up(state, call.caller, submission.spec, spec)
    if spec.deadline and max(int(state.now), spec.begin) + 60 * spec.shortest > spec.deadline:
        raise RequestError(ErrorCode.INVALID_TIME_LIMIT, "the job could not end by its deadline")
    return spec


def complete(state: State, spec: JobSpec, *, batch: bool) -> JobSpec:
    """The spec with the defaults of the first of its partitions that could run it."""
    if "," not in spec.partition:
        return _complete(state, spec, _partition(state, spec.partition), (), batch)
    names = tuple(dict.fromkeys(name for name in spec.partition.split(",") if name)) or ("",)
    refusals = []
    for partition in [_partition(state, name) for name in names]:
        try:
            return _complete(state, spec, partition, names if names[1:] else (), batch)
        except RequestError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _complete(
    state: State, spec: JobSpec, partition: Partition, names: tuple[str, ...], batch: bool
) -> JobSpec:
    cluster, asked = state.manifest.spec, spec.resources
    check_texts(spec)
    if spec.licenses:
        _check_licenses(spec.licenses, cluster.licenses)
    if spec.image:
        images.check(spec.image)
        asked = replace(asked, needs_images=True)
    asked = hardware.with_defaults(state, partition, asked)
    if asked.required_nodes:
        asked = replace(asked, required_nodes=tuple(dict.fromkeys(asked.required_nodes)))
    check_fit(state, partition, asked, held=spec.hold)
    return replace(
        spec,
        partition=partition.name,
        partitions=names,
        resources=asked,
        time_limit=time_range.wanted(spec, partition),
        requeue=batch and (cluster.jobs.requeue if spec.requeue is None else spec.requeue),
    )


def _check_licenses(text: str, totals: dict[str, int]) -> None:
    try:
        for name, count in licenses.parse(text).items():
            if name not in totals:
                raise ValueError(f"there is no licence {name}; `scontrol show licenses` lists them")
            if count > totals[name]:
                raise ValueError(f"it asks for {count} of licence {name}, and the cluster has {totals[name]}")
    except ValueError as error:
        raise RequestError(ErrorCode.INVALID_LICENSE, str(error)) from None


def check_texts(spec: JobSpec) -> None:
    streams = spec.streams
    texts = (spec.name, spec.workdir, spec.account, spec.qos, spec.wckey, spec.comment, spec.submit_dir)
    if "\0" in f"{''.join(texts)}{spec.submit_host}{streams.stdin}{streams.stdout}{streams.stderr}":
        raise RequestError(ErrorCode.INVALID_REQUEST, "a job's names and paths may not hold a NUL character")
    if not spec.workdir.startswith("/"):
        raise RequestError(ErrorCode.INVALID_REQUEST, "the working directory must be an absolute path")
    mail.check_address(spec.mail_user)


def _partition(state: State, name: str) -> Partition:
    name = name or state.manifest.spec.default_partition or ""
    if not name:
        raise RequestError(ErrorCode.NO_DEFAULT_PARTITION, "name a partition: the cluster has no default one")
    if name not in state.partitions:
        raise RequestError(ErrorCode.INVALID_PARTITION, f"invalid partition specified: {name}")
    return state.partitions[name]


def check_inheritance(inheritance: Inheritance, arguments: tuple[bytes, ...]) -> None:
    if len(inheritance.environment) + sum(map(len, arguments)) > limits.MAX_ENVIRONMENT_BYTES:
        most = limits.MAX_ENVIRONMENT_BYTES
        raise RequestError(
            ErrorCode.TOO_LARGE, f"the environment and arguments may have at most {most} bytes"
        )
    if any(b"\0" in argument for argument in arguments):
        raise RequestError(ErrorCode.INVALID_REQUEST, "an argument may not hold a NUL character")


def _check_script(script: Script) -> None:
    if len(script.text) > limits.MAX_SCRIPT_BYTES:
        raise RequestError(ErrorCode.TOO_LARGE, f"a script may have at most {limits.MAX_SCRIPT_BYTES} bytes")
    if not script.text.startswith(b"#!"):
        raise RequestError(ErrorCode.INVALID_REQUEST, "a batch script must start with #! and its interpreter")
    check_inheritance(script.inheritance, script.arguments)


def _check_array(state: State, spec: JobSpec, script: Script | None) -> None:
    assert spec.array
    tasks, size = spec.array.indexes, state.manifest.spec.jobs.max_array_size
    if script is None:
        raise RequestError(ErrorCode.INVALID_ARRAY, "only a batch job can be an array")
    if not tasks or not indexes.is_ordered(tasks):
        raise RequestError(ErrorCode.INVALID_ARRAY, "an array needs indexes, in ascending order")
    if tasks[-1][1] >= size:
        raise RequestError(ErrorCode.INVALID_ARRAY, f"array indexes must be below {size}")


@lru_cache(maxsize=64)
def _shared(inheritance: Inheritance) -> Inheritance:
    return inheritance


def with_shared_environment(script: Script | None) -> Script | None:
    """Jobs submitted in a row mostly have one environment, which is most of their size."""
    return script and replace(script, inheritance=_shared(script.inheritance))


def _queue(state: State, call: Asked, spec: JobSpec, script: Script | None) -> Job:
    job = Job(
        state.new_job_id(), call.caller, spec, script is not None, requested(state, spec), int(state.now)
    )
    if spec.array:
        job.array_id, job.array_tasks, job.throttle = job.id, spec.array.indexes, spec.array.throttle
    if spec.hold:
        job.hold = Reason.HELD_USER
    if spec.attended:
        state.attended[job.id, None] = state.uptime
    state.changes.submitted[job.id] = script
    state.cycles.submitted += 1
    state.families[job.id] = Family(with_shared_environment(script))
    state.add(job)
    dependencies.attach(state, job, spec.dependency, call.history, job.id)
    return job
