"""The node's settings: from its command line, and from the dispatcher."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from batchyard.containers.gpus import are_pretended, shortage
from batchyard.containers.protocol import VERSION, ImagePlan, JobRecord, Plugins, ProfilePlan
from batchyard.containers.shepherd.plan import SCRATCH_PREFIX
from batchyard.containers.toolkit import toolkit
from batchyard.hdf5.folder import NodeFile, step_label
from batchyard.model import profile
from batchyard.model.image import effective
from batchyard.model.job import Job
from batchyard.model.manifest import Images
from batchyard.model.node import Address
from batchyard.model.record import Record
from batchyard.model.step import Step, StepShare, TaskLaunch
from batchyard.plugins import registry
from batchyard.plugins.container.interface import ContainerPlugin, ContainerSpec, Unavailable
from batchyard.plugins.launch.interface import LaunchPlugin
from batchyard.plugins.launch.none import NoImages
from batchyard.plugins.switch.facade import NodeSwitch
from batchyard.transport.daemon import ConfigurationError
from batchyard.transport.orders import Configure

log = logging.getLogger(__name__)
_BEST_FIRST = ("cray", "cgroup", "process")


class Options(Record, frozen=True):
    node: str
    spool: str
    tls: Path
    dispatcher: str
    listen: Address
    advertise: str | None = None
    cpus: tuple[int, ...] | None = None
    commands: str | None = None
    metrics: Address | None = None
    pretend_gpus: bool = False
    guests: str | None = None


class Remembered(Record, frozen=True):
    """What a restarted service needs while the dispatcher is away."""

    version: int
    spool_id: str
    epoch: int = 0
    port: int = 0
    configure: Configure | None = None
    witnesses: dict[str, Address] = msgspec.field(default_factory=dict)


_prepared: dict[Plugins, str] = {}


def prepare(plugins: Plugins) -> str:
    """Readies a container plugin, once, and returns its description. Raises Unavailable."""
    key = replace(plugins, debug=(), switches=(), switch_options=())
    if key not in _prepared:
        tools = toolkit(plugins)
        try:
            _prepared[key] = tools.call(tools.container.prepare)
        except OSError as error:
            raise Unavailable(str(error)) from error
    return _prepared[key]


def release_plugins() -> None:
    for plugins in _prepared:
        try:
            toolkit(plugins).container.release()
        except OSError as error:
            log.warning("cannot release the container plugin: %s", error)


def _choose_plugins(options: Options, configure: Configure) -> Plugins:
    wanted, reasons = configure.containers, []
    switches = NodeSwitch.resolve(configure.switch)
    for name in _BEST_FIRST if wanted.plugin == "auto" else (wanted.plugin,):
        plugin = registry.load("container", name, ContainerPlugin)
        plugins = Plugins(
            options.node,
            f"{plugin.__module__}:{plugin.__name__}",
            f"{options.spool}/plugins/{name}",
            tuple(wanted.options.items()),
            switches,
            tuple(configure.switch.options.items()),
            wanted.debug,
        )
        try:
            prepare(plugins)
        except Unavailable as error:
            reasons.append(f"{name}: {error}")
        else:
            log.info("containers: %s", "; passed over ".join([prepare(plugins), *reasons]))
            return plugins
    raise ConfigurationError(f"no container plugin can be used here: {'; '.join(reasons)}")


def _make_launcher(wanted: Images) -> tuple[LaunchPlugin, dict[str, str]]:
    """With its options. A mistake here must stop only the jobs that have an image."""
    try:
        return registry.load("launch", wanted.plugin, LaunchPlugin)(wanted.options), wanted.options
    except (registry.PluginError, ValueError) as error:
        excuse = {"reason": f"{error} - at `spec.images`"}
        log.error("no image can run, since %s", excuse["reason"])
        return NoImages(excuse), excuse


class Settings:
    """Raises ConfigurationError."""

    def __init__(self, options: Options, configure: Configure) -> None:
        self.options = options
        self.configure = configure
        self.timeouts = configure.timeouts
        self._usable = tuple(sorted(os.sched_getaffinity(0)))
        self._cpus = self._usable if options.cpus is None else options.cpus
        if len(self._cpus) < configure.node_set.cpus:
            log.info(
                "jobs are not confined: the node's %d CPUs do not each have a host CPU",
                configure.node_set.cpus,
            )
            self._cpus = ()
        try:
            self.plugins = _choose_plugins(options, configure)
        except registry.PluginError as error:
            raise ConfigurationError(str(error)) from error
        self.launcher, self._launch_options = _make_launcher(configure.images)

    def gpu_shortage(self) -> str:
        node_set = self.configure.node_set
        excused = not self.configure.check_gpus or (self.options.pretend_gpus and are_pretended(node_set))
        return "" if excused else shortage(node_set)

    def host_cpus(self, indexes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self._cpus[index] for index in indexes if index < len(self._cpus))

    def image(self, job: Job, tasks: TaskLaunch | None) -> ImagePlan | None:
        image = effective(job.spec.image, tasks.image if tasks else None)
        if image is None:
            return None
        plugin = type(self.launcher)
        return ImagePlan(image, f"{plugin.__module__}:{plugin.__name__}", self._launch_options)

    def profile(self, job: Job, step: Step, share: StepShare) -> ProfilePlan | None:
        site = self.configure.profiles
        intervals = profile.resolve(
            site.default, site.interval_seconds, job.spec.profiling, step.spec.profiling
        )
        if not intervals:
            return None
        gpus = {}
        for gpu in share.gpus:
            minor = gpu
            with suppress(OSError, IndexError):
                if device := os.stat(self.configure.node_set.gpu_files[gpu]).st_rdev:
                    minor = os.minor(device)
            gpus[minor] = gpu
        folder = os.path.join(site.folder(self.options.commands or self.options.spool), job.owner.user)
        stem = NodeFile(job.id, step_label(step.id, job.attempt), share.node).stem
        return ProfilePlan(folder, stem, intervals, gpus)

    def record(self, job: Job) -> JobRecord:
        containers, node_set = self.configure.containers, self.configure.node_set
        share = next(share for share in job.allocation + job.dropped if share.node == self.options.node)
        cpus = self.host_cpus(share.cpus)
        denied = tuple(path for index, path in enumerate(node_set.gpu_files) if index not in share.gpus)
        return JobRecord(
            VERSION,
            job,
            self.configure.cluster,
            self.plugins,
            ContainerSpec(
                job.id, job.attempt, job.owner.uid, share.memory, () if cpus == self._usable else cpus, denied
            ),
            os.path.join(containers.tmp_dir, SCRATCH_PREFIX.format(job.id) + os.urandom(5).hex()),
            share.gpus if node_set.gpus else None,
            containers.prolog,
            containers.epilog,
            self.configure.task_prolog,
            self.configure.task_epilog,
            pausable=True,
            switch_path=self.configure.switch_path,
            node_limits=self.configure.node_limits,
        )
