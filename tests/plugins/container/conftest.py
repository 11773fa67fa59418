from contextlib import ExitStack

import pytest

from batchyard.plugins.container.cgroup import Cgroup
from batchyard.plugins.container.interface import ContainerSpec, Site
from batchyard.plugins.container.process import Process
from tests.harness import eventually
from tests.plugins.container.shepherd import Shepherd


class Node:
    """A prepared plugin, with the jobs and shepherds that a test has made through it."""

    def __init__(self, kind, folder, name="n1", **options):
        self.kind = kind
        self.folder = folder
        self.site = Site(name, str(folder / f"spool-{name}"), options)
        self.plugin = kind(self.site)
        self.description = self.plugin.prepare()
        self._jobs = set()
        self._shepherds = []

    def job(self, number=1, memory=1000, **settings):
        self._jobs.add(job := ContainerSpec(number, 0, 0, memory, **settings))
        return job

    def step(self, job, number=0, memory=None):
        memory = memory or job.memory
        self._shepherds.append(
            Shepherd(lambda: self.kind(self.site).attach(job, number, memory), self.folder)
        )
        return self._shepherds[-1]

    def close(self):
        for shepherd in self._shepherds:
            shepherd.die()
        while self._jobs:
            job = self._jobs.pop()
            eventually(lambda job=job: self.plugin.purge(job))
            self.plugin.delete(job)
        self.plugin.release()


@pytest.fixture
def make_node(tmp_path):
    with ExitStack() as stack:

        def make(kind, *arguments, **options):
            node = Node(kind, tmp_path, *arguments, **options)
            stack.callback(node.close)
            return node

        yield make


@pytest.fixture(params=[Process, pytest.param(Cgroup, marks=pytest.mark.root)])
def node(request, make_node):
    return make_node(request.param)
