"""Works out each task's command, environment and files from a launch."""

import os
import resource
from collections.abc import Iterator, Sequence
from functools import lru_cache
from posixpath import join

from batchyard.containers.protocol import Launch
from batchyard.containers.shepherd.bare import Environment, LaunchError, Stream
from batchyard.containers.shepherd.binding import Binder
from batchyard.containers.shepherd.task import Context, Task, offer_commands
from batchyard.model import environment as variables
from batchyard.model import filenames
from batchyard.model.process import Inheritance
from batchyard.model.step import GpuBinding, Step, TaskLaunch

SCRATCH_PREFIX = "batchyard-{}-"
"""Begins the name of a job's private TMPDIR."""
THROUGH_SRUN = -1
_IN_EPILOG = {b"SLURM_SCRIPT_CONTEXT": b"epilog_task"}
_NOT_FOR_LOGINS = (b"PATH", b"SLURM_PROCID", b"SLURM_LOCALID")
_COUNTS = ("SLURM_NNODES", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASKS_PER_NODE")


def _encoded(text: dict[str, str]) -> Environment:
    return {name.encode(): value.encode(errors="surrogateescape") for name, value in text.items()}


@lru_cache(maxsize=8)
def _changed_limits(
    wanted: tuple[tuple[str, int], ...], kept: tuple[str, ...]
) -> list[tuple[int, tuple[int, int]]]:
    """A soft limit above the node's hard one is lowered to it, as in Slurm."""
    changes = []
    for name, soft in wanted:
        kind = getattr(resource, f"RLIMIT_{name}", None)
        if kind is not None and name not in kept:
            present, hard = resource.getrlimit(kind)
            if hard != resource.RLIM_INFINITY and not 0 <= soft <= hard:
                soft = hard
            if soft != present:
                changes.append((kind, (soft, hard)))
    return changes


@lru_cache(maxsize=1)
def _inherited(entries: bytes, job: int | None) -> Environment:
    """An array's tasks, and a job's steps, come one after another with the same environment."""
    return variables.inherited(entries, job)


class Plan:
    def __init__(self, launch: Launch, step: Step) -> None:
        self._launch = launch
        self._step = step
        self._job = job = launch.record.job
        self.node = launch.record.plugins.node
        self.node_index = step.nodes.index(self.node)
        self.share = step.shares[self.node_index]
        source = launch.tasks or launch.work
        self._inheritance = inheritance = source.inheritance if source else Inheritance()
        append = launch.tasks.streams.append if launch.tasks else None
        if append is None:
            append = job.spec.streams.append
        if append is None:
            append = job.attempt > 0
        workdir = launch.tasks.workdir if launch.tasks else job.spec.workdir
        prolog = launch.tasks and launch.tasks.task_prolog
        self.context = Context(
            job.owner,
            workdir,
            inheritance.umask,
            _changed_limits(
                inheritance.limits, () if inheritance.limits_chosen else launch.record.node_limits
            ),
            not append,
            inheritance.login_environment,
            os.fsencode(launch.commands),
            join(workdir, prolog) if prolog else None,
            launch.record.task_prolog,
        )
        if launch.image:
            from batchyard.containers.shepherd.in_image import InImage

            self.context.image = InImage(launch, launch.image, bool(self.share.gpus))

    def script(self, path: str, hides_devices: bool) -> Task:
        assert self._launch.work
        environment = self._base(None, variables.batch_environment(self._job))
        environment |= self._own(0, 0, hides_devices, None)
        stdin, stdout, stderr = filenames.batch_paths(self._job)
        argv = [os.fsencode(path), *self._launch.work.arguments]
        return Task(0, argv, environment, 0 if stdin == os.devnull else stdin, stdout, stderr, is_script=True)

    def login(self, hides_devices: bool) -> Environment:
        """What an ssh login's shell adds to its own."""
        environment = self._base(None, {}) | self._own(0, 0, hides_devices, None)
        return {name: value for name, value in environment.items() if name not in _NOT_FOR_LOGINS}

    def tasks(self, launch: TaskLaunch, hides_devices: bool) -> Iterator[Task]:
        """Streams that go through srun are left as THROUGH_SRUN."""
        step, ranks, streams = self._step, self.share.ranks, launch.streams
        own = variables.step_environment(step, self.node_index)
        if launch.preserve_counts:
            own = {name: value for name, value in own.items() if name not in _COUNTS}
        own["SLURM_UMASK"] = f"{self.context.umask:04o}"
        binder = Binder(launch.cpu_binding, self._launch.cpus, len(ranks), self.cpus_per_task)
        base = self._base(self._job.id, own | binder.environment())
        binding = launch.gpu_binding or self._implied_gpu_binding()
        readers = None if launch.input_ranks is None else set(launch.input_ranks)
        programs = self._programs(launch)
        for local_rank, rank in enumerate(ranks):
            if rank not in programs:
                raise LaunchError(f"no program is given for task {rank}")
            environment = base | self._own(rank, local_rank, hides_devices, binding)
            task = Task(rank, list(programs[rank]), environment, cpus=binder.cpus[local_rank])
            task.greeting = binder.greeting(self.node, rank, local_rank)
            task.terminal = launch.terminal is not None and rank == 0
            if launch.terminal is None:
                task.stdin = self._stream(streams.stdin, rank, readers is None or rank in readers)
                task.stdout = self._stream(streams.stdout, rank, launch.output_rank in (None, rank))
                errors = streams.stderr or (streams.stdout if launch.error_rank is None else None)
                task.stderr = self._stream(errors, rank, launch.error_rank in (None, rank))
            yield task

    def epilogs(self, task: Task) -> list[Task]:
        """The user's, and then the site's."""
        own = self._launch.tasks and self._launch.tasks.task_epilog
        programs = own and join(self.context.workdir, own), self._launch.record.task_epilog
        return [
            Task(task.rank, [os.fsencode(program)], task.environment | _IN_EPILOG, cpus=task.cpus)
            for program in programs
            if program
        ]

    def _implied_gpu_binding(self) -> GpuBinding:
        own, of_job = self._step.spec.resources, self._job.spec.resources
        alone = self._step.task_count == 1
        decides = own.gpus_per_task or own.tasks_per_gpu or own.gpus_per_node or (alone and own.gpus)
        asked = own if decides else of_job
        return GpuBinding(asked.gpus_per_task, None if alone else asked.tasks_per_gpu)

    @property
    def cpus_per_task(self) -> int:
        return self._step.spec.resources.cpus_per_task or self._job.spec.resources.cpus_per_task or 1

    def _programs(self, launch: TaskLaunch) -> dict[int, Sequence[bytes]]:
        """The first program that names a rank is its own."""
        local, commands = set(self.share.ranks), dict[int, Sequence[bytes]]()
        for program in reversed(launch.programs):
            if program.ranks is None:
                commands.update(dict.fromkeys(local, program.argv))
            for offset, rank in enumerate(program.ranks or ()):
                if rank in local:
                    commands[rank] = [
                        word.replace(b"%t", b"%d" % rank).replace(b"%o", b"%d" % offset)
                        for word in program.argv
                    ]
        return commands

    def _stream(self, pattern: str | None, rank: int, through_srun: bool) -> Stream:
        if pattern is None:
            return THROUGH_SRUN if through_srun else 0
        name = filenames.expand(
            pattern, self._job, step=self._step.id, task=rank, node=self.node, node_index=self.node_index
        )
        return 0 if name == os.devnull else join(self.context.workdir, name)

    def _base(self, within: int | None, own: dict[str, str]) -> Environment:
        job, record = self._job, self._launch.record
        inherited = _inherited(self._inheritance.environment, within)
        of_job = _encoded(variables.job_environment(job, record.cluster))
        # Within its job a step keeps what the script changed, such as SLURM_JOB_NAME or TMPDIR.
        inside = inherited.get(b"SLURM_JOB_ID") == of_job[b"SLURM_JOB_ID"] and within is not None
        environment = of_job | inherited if inside else inherited | of_job
        own |= variables.node_environment(job, self.node, record.switch_path)
        chosen = environment.get(b"TMPDIR") if inside and job.batch else None
        if not chosen or SCRATCH_PREFIX.format(job.id).encode() in chosen:
            own["TMPDIR"] = record.tmpdir
        environment |= _encoded(own)
        if b"PATH" in environment or not self.context.login:
            offer_commands(environment, self.context.commands)
        return environment

    def _own(
        self, rank: int, local_rank: int, hides_devices: bool, binding: GpuBinding | None
    ) -> Environment:
        own, of_job = variables.task_environment(rank, local_rank), self._launch.record.gpus
        if of_job is not None:
            gpus = self.share.gpus
            if binding:
                gpus = tuple(gpus[position] for position in binding.of_task(local_rank, len(gpus)))
            # CUDA numbers only the devices that it can open.
            visible = [sorted(of_job).index(gpu) for gpu in gpus] if hides_devices else gpus
            own |= variables.gpu_environment(visible, gpus if binding else ())
        return _encoded(own)
