"""Jobs, steps and installed plugins for the switch tests."""

import sys

from batchyard.model.job import Job, JobSpec
from batchyard.model.manifest import Switch
from batchyard.model.process import Identity
from batchyard.model.resources import Share, Totals
from batchyard.model.step import Step, StepShare, StepSpec
from batchyard.plugins.switch.facade import DispatcherSwitch, NodeSwitch

HOSTS = {"a1": "10.0.0.1", "a2": "10.0.0.1", "b": "10.0.0.2", "c": "10.0.0.3"}
"""a1 and a2 share a host."""


def make_job(number, nodes=tuple(HOSTS), uid=1000, gpus=()):
    shares = tuple(Share(node, (0,), 1, 1, gpus) for node in nodes)
    return Job(number, Identity(uid, uid, "u", "g"), JobSpec("j", "/"), True, Totals(), 0, allocation=shares)


def make_step(job, number, nodes, ports=None):
    shares = tuple(StepShare(node, (rank,), (0,), 1) for rank, node in enumerate(nodes))
    spec = StepSpec("s", reserved_ports=ports)
    return Step(job.id, job.attempt, number, spec, shares, 0, busy_nodes=tuple(nodes))


class Site:
    """The dispatcher's and the nodes' sides of one configuration, called as the daemons call them."""

    def __init__(self, plugin, state=None, load_all=False, **options):
        self.settings = Switch(plugin, load_all, options)
        self.settled = []
        self.switch = DispatcherSwitch(self.settings, state, self.settled.append)
        self._plugins = NodeSwitch.resolve(self.settings)

    def job(self, number, **details):
        job = make_job(number, **details)
        job.switch_data, _ = self.switch.start_job(job)
        return job

    def step(self, job, nodes, ports=None):
        step = make_step(job, job.next_step, nodes, ports)
        step.switch_data = self.switch.start_step(job, step, HOSTS)
        job.next_step += 1
        return step

    def node(self, name):
        return NodeSwitch(self._plugins, self.settings.options, name)

    def environment(self, job, step, **inherited):
        """Of the step's last task."""
        on_node = self.node(step.nodes[-1]).step(job, step)
        on_node.set_up()
        environment = {name.encode(): value.encode() for name, value in inherited.items()}
        on_node.attach(environment, len(step.nodes) - 1, 0)
        return {name.decode(): value.decode() for name, value in environment.items()}


def declare(folder, distribution, entry_points):
    """Writes the metadata that an installer would."""
    info = folder / f"{distribution}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    lines = [f"{name} = {target}\n" for name, target in entry_points.items()]
    (info / "entry_points.txt").write_text("".join(["[batchyard.switch]\n", *lines]))


def install(monkeypatch, folder, **plugins):
    for name, plugin in plugins.items():
        monkeypatch.setattr(sys.modules[__name__], name, plugin, raising=False)
        plugin.__module__, plugin.__name__ = __name__, name
    declare(folder, "site_plugins", {name: f"{__name__}:{name}" for name in plugins})
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("batchyard.plugins.registry._loaded", {})


def port_numbers(text):
    ranges = (item.split("-") for item in text.split(","))
    return [port for ends in ranges for port in range(int(ends[0]), int(ends[-1]) + 1)]
