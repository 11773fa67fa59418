"""The `cgroup` plugin: containers that the kernel enforces, beneath the service's own cgroup.

The node's roots are saved in its folder. A service that is restarted in another cgroup makes new roots
there, and keeps the former ones for as long as they hold a job.
"""

import os
from contextlib import suppress

import msgspec

from batchyard.plugins.container import procfs
from batchyard.plugins.container.cgroup import cgroupfs, v1, v2
from batchyard.plugins.container.cgroup.step import CgroupStep, kill
from batchyard.plugins.container.cgroup.tree import Tree
from batchyard.plugins.container.interface import (
    ContainerSpec,
    Site,
    Unavailable,
    fingerprint,
    refuse_unknown_options,
)

ROOT_PREFIX = "batchyard-node-"
OPTIONAL_CONTROLLERS = {"cpuset": "no cpuset", "devices": "no device rules"}

_decoder = msgspec.json.Decoder(list[v1.V1 | v2.V2])


class Cgroup:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._saved = f"{site.folder}/cgroups.json"
        self._held: dict[str, int] = {}
        self._trees = self._load()
        """The present one first."""

    def prepare(self) -> str:
        refuse_unknown_options(self._site, "cgroup")
        self._let_go()
        shielded = int(procfs.read("/proc/self/oom_score_adj")) < 0
        present = msgspec.structs.replace(self._establish(), shielded=shielded)
        former = [tree for tree in self._load() if tree.roots["memory"] != present.roots["memory"]]
        self._trees = [present, *(tree for tree in former if not self._retire(tree))]
        os.makedirs(self._site.folder, exist_ok=True)
        with open(f"{self._saved}.new", "wb") as file:
            file.write(msgspec.json.encode(self._trees))
        os.replace(file.name, self._saved)
        for base in {os.path.dirname(root) for root in self._held}:
            for name in cgroupfs.children(base):
                if name.startswith(ROOT_PREFIX):
                    cgroupfs.remove_if_abandoned(f"{base}/{name}")
        lacks = [words for name, words in OPTIONAL_CONTROLLERS.items() if name not in present.roots]
        return f"cgroup ({', '.join([type(present).__name__.lower(), *lacks])})"

    def create(self, container: ContainerSpec) -> bool:
        return self._tree_of(container).create(container)

    def attach(self, container: ContainerSpec, step: int, memory: int) -> CgroupStep:
        tree = self._tree_of(container)
        if 0 < container.memory <= memory:
            memory = 0
        try:
            return CgroupStep(tree, container, step, memory)
        except FileNotFoundError:
            tree.create(container)
            return CgroupStep(tree, container, step, memory)

    def purge(self, container: ContainerSpec, step: int | None = None) -> bool:
        tree = self._tree_of(container)
        steps = tree.steps(container) if step is None else [step]
        busy = [number for number in steps if not tree.remove_step(container, number)]
        for number in busy:
            kill(tree, tree.step_group(container, number))
        return not busy

    def delete(self, container: ContainerSpec) -> None:
        tree = self._tree_of(container)
        tree.delete(container)
        if tree is not self._trees[0] and self._retire(tree):
            self._trees = [other for other in self._trees if other is not tree]

    def release(self) -> None:
        roots = {root for tree in self._trees for root in tree.roots.values()} | set(self._held)
        removed = [cgroupfs.remove(root) for root in roots]
        self._let_go()
        for tree in self._trees:
            tree.hand_back()
        if all(removed):
            with suppress(FileNotFoundError):
                os.unlink(self._saved)

    def _establish(self) -> Tree:
        own = cgroupfs.own_cgroups()
        name = f"{ROOT_PREFIX}{self._site.node}-{fingerprint(self._site.folder):x}"
        try:
            if "memory" in own:
                return v1.establish(own | self._bases_in_use(f"{own['memory']}/{name}"), name, self._held)
            if cgroupfs.UNIFIED in own:
                return v2.establish(own[cgroupfs.UNIFIED], name, self._held)
            raise Unavailable("no cgroup hierarchy with the memory controller is mounted")
        except (OSError, Unavailable) as error:
            for root in self._let_go():
                cgroupfs.remove_if_abandoned(root)
            if isinstance(error, Unavailable):
                raise
            raise Unavailable(f"cannot set up the cgroup {error.filename}: {error.strerror}") from error

    def _bases_in_use(self, memory_root: str) -> dict[str, str]:
        """A tree is known by its memory root, so while that has jobs the other roots stay where they are."""
        same = [tree for tree in self._load() if tree.roots["memory"] == memory_root]
        roots = same[0].roots if same and cgroupfs.children(memory_root) else {}
        return {name: os.path.dirname(root) for name, root in roots.items() if os.path.isdir(root)}

    def _load(self) -> list[Tree]:
        try:
            return list(_decoder.decode(procfs.peek(self._saved)))
        except msgspec.DecodeError:  # missing, or cut short by a crash of the host, which no cgroup survives
            return []

    def _tree_of(self, container: ContainerSpec) -> Tree:
        self._trees = self._trees or self._load()
        if not self._trees:
            raise FileNotFoundError(f"the node's cgroups are not prepared: {self._saved} is missing")
        for tree in self._trees[1:]:
            if os.path.isdir(tree.job_group(container)):
                return tree
        return self._trees[0]

    def _retire(self, tree: Tree) -> bool:
        """Removes a former tree if it has no job. Under v1, some of its roots may be the present one's."""
        if cgroupfs.children(tree.roots["memory"]):
            return False
        for root in set(tree.roots.values()):
            cgroupfs.remove_if_abandoned(root)
        return True

    def _let_go(self) -> list[str]:
        roots = list(self._held)
        for root in roots:
            os.close(self._held.pop(root))
        return roots
