"""What the playbooks ask of a running cluster, as root on a dispatcher's host."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from batchyard.cli.errors import LaunchError
from batchyard.cli.site import FOLDER
from batchyard.gateway.api import Client, JobState
from batchyard.gateway.typed import call
from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.node import Node, Power
from batchyard.transport.files import replace_file
from batchyard.transport.requests import Cluster, GetCluster, Reconfigure, SetNodes

_TAG = "ansible"
_POLL_SECONDS = 0.2
_ANSWER_SECONDS = 25
_START_SECONDS = 3
_SMOKE_SECONDS = 60
_FAULTS = ErrorCode.UNREACHABLE, ErrorCode.STORE_FAILED, ErrorCode.DIRECTORY_SILENT, ErrorCode.POLICY_FAILED


def _describe() -> Cluster:
    return call(FOLDER.socket, GetCluster(), timeout=_ANSWER_SECONDS)


def _named(names: list[str]) -> list[Node]:
    wanted = set(names)
    return [node for node in _describe().nodes if node.name in wanted]


def _await(names: list[str], lagging: Callable[[Node], bool], seconds: float, problem: str) -> None:
    deadline = time.monotonic() + seconds
    while late := [node.name for node in _named(names) if lagging(node)]:
        if time.monotonic() > deadline:
            raise LaunchError(f"after {seconds:g} s, {problem}: {hostlist.compress(late)}")
        time.sleep(_POLL_SECONDS)


def publish(manifest: str, check: bool) -> dict[str, Any]:
    """The file is written only once the dispatcher has taken it, or if a restart may take it instead."""
    text, restart = manifest.encode(), False
    outdated = FOLDER.manifest.read_bytes() != text
    if outdated and not check:
        restart = not _reconfigure(text)
        replace_file(FOLDER.manifest, text, durable=True)
    return {"changed": outdated, "restart": restart}


def _reconfigure(text: bytes) -> bool:
    try:
        call(FOLDER.socket, Reconfigure(text), timeout=_ANSWER_SECONDS)
    except TimeoutError:
        return False  # perhaps the old manifest is why it cannot start
    except RequestError as error:
        if "needs a restart" not in error.detail:
            raise
        if any(node.holds_jobs for node in _describe().nodes):
            raise LaunchError(f"{error.detail}, so drain its nodes and let their jobs end first") from None
        return False
    return True


def drain(nodes: list[str], seconds: float) -> dict[str, Any]:
    """Returns once they are idle. A person's drain is left as it is."""
    call(FOLDER.socket, SetNodes(tuple(nodes), "drain", "upgrade", _TAG))
    _await(nodes, lambda node: node.holds_jobs, seconds, "these nodes still have jobs, and are left drained")
    return {"changed": True}


def admit(nodes: list[str], seconds: float, user: str) -> dict[str, Any]:
    """Waits for them to answer, ends any drain of ours, and has `user` run a job on them."""
    problem = "these nodes have not joined; see `journalctl -t batchyard-containers` there"
    _await(nodes, lambda node: not node.responding, seconds, problem)
    if ours := tuple(node.name for node in _named(nodes) if node.drain_tag == _TAG):
        call(FOLDER.socket, SetNodes(ours, "undrain", tag=_TAG))
    ran, obstacles = _smoke(nodes, user)
    news = [f"A job ran on {hostlist.compress(ran)}."] if ran else []
    news += (
        f"No job of {user}'s could run on {hostlist.compress(each)}: {why}" for why, each in obstacles.items()
    )
    idle = "The dispatcher answers. No node of this run was idle, so no job ran."
    return {"changed": bool(ours), "news": " ".join(news) or idle}


def await_removal(nodes: list[str], seconds: float) -> dict[str, Any]:
    _await(nodes, lambda _: True, seconds, "these nodes still have jobs, though they take no new ones")
    return {}


def _smoke(nodes: list[str], user: str) -> tuple[list[str], dict[str, list[str]]]:
    """Tries a job with a step on those that are idle: where it ran, and the rest by what kept it off."""
    cluster, wanted = _describe(), set(nodes)
    idle = [n for n in cluster.nodes if n.name in wanted and n.usable and n.power is Power.ON]
    untested, ran = {node.name: node for node in idle if not node.holds_jobs}, []
    reasons: dict[str, str] = {}
    for partition in sorted(cluster.manifest.spec.partitions, key=lambda each: not each.default):
        names = [name for name, node in untested.items() if partition.name in node.partitions]
        if not (names := names[: partition.max_nodes]):
            continue
        if obstacle := _run_job(partition.name, names, user):
            reasons = dict.fromkeys(names, obstacle.removesuffix(".") + ".") | reasons
        else:
            ran += [untested.pop(name).name for name in names]
    obstacles: dict[str, list[str]] = {}
    for name in filter(untested.__contains__, reasons):
        obstacles.setdefault(reasons[name], []).append(name)
    return ran, obstacles


def _run_job(partition: str, nodes: list[str], user: str) -> str:
    """Empty if it ran. The site's own rules may keep it out, and other jobs may have taken the nodes."""
    submitted = subprocess.run(
        [
            "runuser",
            "--user",
            user,
            "--",
            sys.executable,
            "-I",
            "-m",
            str(__package__),
            "cluster.submit_smoke",
        ],
        input=json.dumps({"partition": partition, "nodes": nodes}),
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        capture_output=True,
        text=True,
    )
    if submitted.returncode:
        raise LaunchError(f"the smoke job could not be submitted: {submitted.stderr.strip()}")
    outcome, client = json.loads(submitted.stdout), Client(FOLDER.path)
    if not (job := outcome.get("job")):
        return str(outcome["refusal"])
    for seconds in _START_SECONDS, _SMOKE_SECONDS:
        with suppress(TimeoutError):
            client.wait(job, timeout=seconds)
        if (state := client.job(job).state) is JobState.PENDING:
            break
    obstacle = client.why(job) if state is JobState.PENDING else ""
    client.cancel(job)
    if state not in (JobState.COMPLETED, JobState.PENDING):
        raise LaunchError(f"the smoke job, {job}, is {state.name} on {hostlist.compress(nodes)}")
    return obstacle


def submit_smoke(partition: str, nodes: list[str]) -> dict[str, Any]:
    """As the smoke job's user."""
    options = ["--no-requeue", f"--nodelist={hostlist.compress(nodes)}"]
    try:
        job = Client(FOLDER.path).submit(
            "#!/bin/sh\nsrun true\n",
            name="batchyard-smoke",
            partition=partition,
            nodes=len(nodes),
            time_limit=1,
            output="/dev/null",
            options=options,
        )
    except RequestError as error:
        if error.code in _FAULTS:
            raise
        return {"refusal": error.detail}
    return {"job": job}
