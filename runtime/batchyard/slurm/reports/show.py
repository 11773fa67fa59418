"""`scontrol show`, for everything that is asked of the cluster."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from batchyard.model import hostlist
from batchyard.model.errors import RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef
from batchyard.model.step import Step
from batchyard.slurm.errors import error_text
from batchyard.slurm.reports import (
    documents,
    job_facts,
    license_facts,
    node_facts,
    paging,
    queue_documents,
    reservation_facts,
    show_cluster,
    show_jobs,
)
from batchyard.slurm.reports.selection import Selector
from batchyard.slurm.reports.table import emit
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetCluster, GetJobs, GetTopology, Jobs

_INVALID_JOB = "Invalid job id specified"


async def show(
    session: Session, entity: str, names: list[str], *, one_line: bool, details: bool, json: bool
) -> int:
    """`entity` is job, step, node, partition, config, reservation, topology or license."""
    if json and entity in ("config", "step", "topology"):
        raise CommandError(f"scontrol: error: --json is not supported for `show {entity}`")
    try:
        view = View(session.environment, await session.cluster_name())
        display = _Display(session, view, names[0] if names else "", one_line, details, json)
        code: int = await getattr(display, entity)()
    except RequestError as error:
        call = {"job": "slurm_load_jobs", "node": "slurm_load_node"}.get(entity, "scontrol:")
        raise CommandError(f"{call} error: {error_text(error)}") from None
    return code


@dataclass
class _Display:
    """Each public method shows one kind of thing, and returns the exit code."""

    session: Session
    view: View
    name: str
    """Empty for all of them."""
    one_line: bool
    details: bool
    json: bool

    async def job(self) -> int:
        try:
            ref = JobRef.parse(self.name) if self.name else None
        except ValueError:
            raise CommandError(f"scontrol_print_job error: {_INVALID_JOB}") from None
        jobs, texts = list[Job](), dict[int, str]()
        async for page in self._fetch(ref, "slurm_load_jobs"):
            await job_facts.look_up_causes(self.session, page.jobs, self.view, dependencies=True)
            if self.json:
                jobs += page.jobs
            else:
                for job in page.jobs:
                    texts[job.id] = self._text(show_jobs.job_lines(job, self.view, details=self.details))

        def place(id: int) -> int | tuple[bool, int]:
            """Of one array, Slurm lists the tasks that still wait and then the others from the last."""
            return (id != ref.id, -id) if ref else id

        if self.json and (jobs or not ref):
            jobs.sort(key=lambda job: place(job.id))
            await documents.dump(self.session, "jobs", (queue_documents.job(job, self.view) for job in jobs))
            return 0
        ordered = map(texts.pop, sorted(texts, key=place))
        return await self._print(ordered, "Job", "No jobs in the system", found=bool(texts))

    async def step(self) -> int:
        try:
            selector = Selector.parse(self.name) if self.name else None
        except ValueError:
            raise CommandError(f"slurm_get_job_steps error: {_INVALID_JOB}") from None
        jobs, steps = dict[int, Job](), list[Step]()
        async for page in self._fetch(selector.job if selector else None, "slurm_get_job_steps", steps=True):
            jobs |= {job.id: job for job in page.jobs}
            steps += (step for step in page.steps if not selector or selector.step in (None, step.id))
        steps.sort(key=job_facts.step_order)
        if selector and selector.step is None:
            self.name = f"{selector.job}."
        records = (show_jobs.step_lines(jobs[step.job], step, self.view) for step in steps)
        return await self._print(
            map(self._text, records), "Job step", "No job steps in the system", found=bool(steps)
        )

    async def node(self) -> int:
        known = {
            node.name: node for node in node_facts.in_order((await self.session.call(GetCluster())).nodes)
        }
        try:
            names = hostlist.expand(self.name) if self.name else list(known)
        except ValueError as error:
            raise CommandError(f"scontrol: error: {error}") from None
        nodes = [known[name] for name in names if name in known]
        if self.json:
            await documents.dump(self.session, "nodes", map(queue_documents.node, nodes))
        elif nodes or not self.name:
            records = (show_cluster.node_lines(node, self.view, details=self.details) for node in nodes)
            await self._print(map(self._text, records), "Node", "No nodes in the system", found=bool(nodes))
        missing = "".join(f"Node {name} not found\n" for name in names if name not in known)
        (self.session.err if self.json else self.session.out)(missing)
        return int(bool(missing))

    async def partition(self) -> int:
        cluster = await self.session.call(GetCluster())
        partitions = [p for p in cluster.partitions if self.name in ("", p.name)]
        if self.json and partitions:
            entries = (queue_documents.partition(partition, cluster) for partition in partitions)
            await documents.dump(self.session, "partitions", entries)
            return 0
        records = (show_cluster.partition_lines(partition, cluster) for partition in partitions)
        return await self._print(
            map(self._text, records), "Partition", "No partitions in the system", found=bool(partitions)
        )

    async def config(self) -> int:
        self.session.out(
            show_cluster.configuration(await self.session.call(GetCluster(nodes=False)), self.view)
        )
        return 0

    async def reservation(self) -> int:
        cluster = await self.session.call(GetCluster(nodes=False))
        found = [each for each in cluster.reservations if self.name in ("", each.name)]
        if self.json and (found or not self.name):
            await documents.dump(self.session, "reservations", map(reservation_facts.document, found))
            return 0
        records = (reservation_facts.lines(each, self.view) for each in found)
        return await self._print(
            map(self._text, records), "Reservation", reservation_facts.NONE, found=bool(found)
        )

    async def topology(self) -> int:
        switches = await self.session.call(GetTopology())
        shown = [each for each in switches.switches if self.name in ("", each.name)]
        shown = shown or [each for each in switches.switches if self.name in hostlist.expand(each.nodes)]
        if not switches.switches:
            self.session.err("scontrol: error: No topology information available\n")
        elif not shown:
            self.session.err(
                f"scontrol: error: Topology information contains no switch or node named {self.name}\n"
            )
        for each in shown:
            lists = f" Nodes={each.nodes}" * bool(each.nodes) + f" Switches={each.switches}" * bool(
                each.switches
            )
            self.session.out(f"SwitchName={each.name} Level={each.level} LinkSpeed=1{lists}\n")
        return 0

    async def license(self) -> int:
        found = await license_facts.documents(self.session, self.name)
        if self.json:
            await documents.dump(self.session, "licenses", found)
        elif found or self.name:
            self.session.out("".join(license_facts.text(each, one_line=self.one_line) for each in found))
        else:
            self.session.out("No licenses configured in Slurm.\n")
        return 0

    async def _fetch(self, ref: JobRef | None, call: str, *, steps: bool = False) -> AsyncIterator[Jobs]:
        """An unknown task of a known array is not an invalid id."""
        self.view.picked_arrays = {ref.id} if ref and ref.tasks else set()
        request = GetJobs(JobFilter(refs=(ref,) if ref else ()), True, steps)
        async for page in paging.pages(self.session, request):
            if ref and not page.jobs and not await job_facts.is_known(self.session, ref):
                raise CommandError(f"{call} error: {_INVALID_JOB}")
            yield page

    def _text(self, lines: Iterable[str]) -> str:
        return " ".join(lines) + "\n" if self.one_line else "\n   ".join(lines) + "\n\n"

    async def _print(self, texts: Iterable[str], kind: str, none: str, *, found: bool) -> int:
        if not found:
            self.session.out(f"{kind} {self.name} not found\n" if self.name else f"{none}\n")
            return int(bool(self.name))
        await emit(self.session, texts)
        return 0
