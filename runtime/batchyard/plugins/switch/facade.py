"""What the dispatcher and shepherds call. These pick the plugin, and wrap and unwrap its data.

The registry is imported only where it is used, to keep it out of every shepherd.
"""

import errno
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module

import msgspec

from batchyard.model.job import Job
from batchyard.model.manifest import Switch
from batchyard.model.step import Step
from batchyard.plugins.switch.envelope import CHANNELS, EnvelopeError, unwrap, wrap
from batchyard.plugins.switch.interface import (
    Environment,
    JobOnNode,
    NodeStep,
    Options,
    SwitchExhausted,
    SwitchPlugin,
    TaskPlace,
)

__all__ = ["DispatcherSwitch", "NodeSwitch", "StepSwitch", "SwitchExhausted"]

_LEAST_ID = 100


def _load(settings: Switch) -> tuple[SwitchPlugin, list[type[SwitchPlugin]]]:
    """The configured plugin, and every loaded class with that one's first. Raises PluginError."""
    from batchyard.plugins.registry import PluginError, installed, load

    names = dict.fromkeys([settings.plugin, *(installed("switch") if settings.load_all else ())])
    classes = [load("switch", name, SwitchPlugin) for name in names]
    owners: dict[int, str] = {}
    for name, plugin in zip(names, classes, strict=True):
        number = getattr(plugin, "id", None)
        if not isinstance(number, int) or not _LEAST_ID <= number < 1 << 32:
            raise PluginError(f"the switch plugin {name!r} has the id {number!r}; ids begin at {_LEAST_ID}")
        if owners.setdefault(number, name) != name:
            raise PluginError(f"the switch plugins {owners[number]!r} and {name!r} share the id {number}")
    try:
        return classes[0](settings.options), classes
    except ValueError as error:
        raise PluginError(f"the switch plugin {settings.plugin!r} refuses its options: {error}") from error


class DispatcherSwitch:
    """Does no I/O, since the dispatcher's core calls it. Raises PluginError for bad settings.

    `state` is what `save` last returned, or None to start clean. `settled` is called, from any thread, with
    the id of a job whose start or end the plugin finished later.
    """

    def __init__(self, settings: Switch, state: bytes | None, settled: Callable[[int], None]) -> None:
        self._plugin, _ = _load(settings)
        self._settled = settled
        self._managed: set[int] = set()
        self._saved = state or b""
        self.serves_batch_steps = self._plugin.serves_batch_steps
        if payload := self._payload(self._saved):
            self._plugin.restore(payload)

    def recover(self, job: Job, steps: Iterable[Step]) -> None:
        """Tells a new instance of a running or completing job, and of its steps that have not ended.

        Step data of any other plugin is replaced with this one's empty data.
        """
        if payload := self._payload(job.switch_data):
            self._plugin.recover_job(job, payload)
        for step in steps:
            if payload := self._payload(step.switch_data):
                self._manage(job)
                self._plugin.recover_step(job, step, payload)
            elif step.switch_data:
                step.switch_data = wrap(self._plugin.id, b"")

    def save(self) -> bytes | None:
        """The state, if it has changed since the last call."""
        state = self._wrap(self._plugin.save())
        if state == self._saved:
            return None
        self._saved = state
        return state

    def can_start(self, job: Job) -> bool:
        """A dry run, before the job has an allocation."""
        return self._plugin.can_start(job)

    def start_job(self, job: Job) -> tuple[bytes, bool]:
        """The job's data, and whether it is set up already. Repeated after a restart if it was not."""
        payload, ready = self._plugin.start_job(job, partial(self._settled, job.id))
        channels = {}
        for share in job.allocation:
            if (channel := self._plugin.channel(job, share.node)) is not None:
                channels[share.node] = channel
        if channels:
            return wrap(self._plugin.id, payload) + wrap(CHANNELS, msgspec.msgpack.encode(channels)), ready
        return self._wrap(payload), ready

    def start_step(self, job: Job, step: Step, hosts: Mapping[str, str]) -> bytes:
        """The step's data. `hosts` gives each node's address. Raises SwitchExhausted."""
        self._manage(job)
        return wrap(self._plugin.id, self._plugin.start_step(job, step, hosts))

    def end_step(self, job: Job, step: Step, nodes: Sequence[str]) -> None:
        """The step has ended on these nodes, or they are lost."""
        if job.id in self._managed:
            self._plugin.end_step(job, step, nodes)

    def end_job(self, job: Job) -> bool:
        """Whether it is done. If not, it is repeated once the job has settled, and after a restart."""
        if job.id in self._managed:
            self._managed.remove(job.id)
            self._plugin.end_steps(job)
        return self._plugin.end_job(job, partial(self._settled, job.id))

    def _manage(self, job: Job) -> None:
        if job.id not in self._managed:
            self._managed.add(job.id)
            self._plugin.begin_steps(job)

    def _wrap(self, payload: bytes) -> bytes:
        return wrap(self._plugin.id, payload) if payload else b""

    def _payload(self, data: bytes) -> bytes:
        return unwrap(data, (self._plugin.id,)).get(self._plugin.id, b"")


class StepSwitch:
    """One step on one node, in its shepherd. Failures are OSError."""

    def __init__(self, open_step: Callable[[], NodeStep], step: Step, node: str) -> None:
        self._open_step = open_step
        self._opened: NodeStep | None = None
        self._counts = step.nodes.index(node), len(step.shares), step.task_count

    def set_up(self) -> None:
        """Prepares for the step, sets up its file system and initialises it, before any task."""
        self._step.prepare()
        self._step.set_up_files()
        self._step.initialise()

    def attach(self, environment: Environment, rank: int, local_rank: int) -> None:
        """Adds to a task's environment, before it is forked."""
        self._step.attach(environment, TaskPlace(rank, local_rank, *self._counts))

    def clean_up(self) -> None:
        """Also called on a new instance, by the service, for a step whose shepherd died."""
        self._step.clean_up()

    @property
    def _step(self) -> NodeStep:
        self._opened = self._opened or self._open_step()
        return self._opened


class NodeSwitch:
    """Made in the service and in the shepherds' parent, so it imports little."""

    @staticmethod
    def resolve(settings: Switch) -> tuple[str, ...]:
        """The plugins to load, as `module:class`. Called by the service; raises PluginError."""
        return tuple(f"{plugin.__module__}:{plugin.__name__}" for plugin in _load(settings)[1])

    def __init__(self, plugins: tuple[str, ...], options: Options, node: str) -> None:
        self._node = node
        self._classes: dict[int, type[SwitchPlugin]] = {}
        self._plugins: dict[int, SwitchPlugin] = {}
        for path in plugins:
            module, _, name = path.partition(":")
            plugin = getattr(import_module(module), name)
            self._classes[plugin.id] = plugin
            if path == plugins[0]:
                self._plugins[plugin.id] = plugin(options)

    def step(self, job: Job, step: Step) -> StepSwitch:
        return StepSwitch(partial(self._open_step, job, step), step, self._node)

    def end_job(self, job: Job) -> None:
        """Called by the service once the job's processes are gone. It may be repeated."""
        for number in self._records(job.switch_data).keys() - {CHANNELS}:
            self._plugin(number).clean_up_job(self._place(job, number))

    def _open_step(self, job: Job, step: Step) -> NodeStep:
        for number, payload in self._records(step.switch_data).items():
            return self._plugin(number).node_step(self._place(job, number), step, payload)
        return NodeStep()

    def _plugin(self, number: int) -> SwitchPlugin:
        """The options are the configured plugin's. Others only see out their steps, with their defaults."""
        if number not in self._plugins:
            try:
                self._plugins[number] = self._classes[number]({})
            except ValueError as error:
                raise OSError(errno.EINVAL, f"switch plugin {number} needs options: {error}") from error
        return self._plugins[number]

    def _place(self, job: Job, number: int) -> JobOnNode:
        records = self._records(job.switch_data)
        has_channels = number in records and CHANNELS in records
        channel = msgspec.msgpack.decode(records[CHANNELS]).get(self._node) if has_channels else None
        return JobOnNode(job, self._node, records.get(number, b""), channel)

    def _records(self, data: bytes) -> dict[int, bytes]:
        try:
            return unwrap(data, {CHANNELS, *self._classes})
        except EnvelopeError as error:
            raise OSError(errno.EBADMSG, str(error)) from error
