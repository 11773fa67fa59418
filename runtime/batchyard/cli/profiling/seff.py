"""seff: how well a job used what it asked for. It begins with the lines of Slurm's, which tools read."""

import sys
from collections.abc import Iterator

from batchyard.cli.profiling.assessment import of_job
from batchyard.cli.profiling.cluster import ClusterView
from batchyard.hdf5.folder import ProfileError
from batchyard.profiles.facts import Facts
from batchyard.profiles.verdict import Verdict
from batchyard.slurm.reports.values import duration


def _size(mebibytes: float) -> str:
    power = sum(mebibytes >= 1024**each for each in (1, 2, 3))
    return f"{mebibytes / 1024**power:.2f} {'MGTP'[power]}B"


def _lines(facts: Facts, verdict: Verdict) -> Iterator[str]:
    yield f"Job ID: {facts.id}"
    if facts.label != str(facts.id):
        yield f"Array Job ID: {facts.label}"
    yield f"Cluster: {facts.cluster}"
    yield f"User/Group: {facts.user}/{facts.group}"
    waiting = facts.state == "PENDING"
    yield f"State: {facts.state}" + f" (exit code {facts.status >> 8})" * (not waiting and not facts.running)
    nodes = max(1, len(facts.nodes))
    if facts.cpus == 1:
        yield "Cores: 1"
    else:
        yield from (f"Nodes: {nodes}", f"Cores per node: {facts.cpus / nodes:g}")
    if not facts.started or waiting:
        yield "Efficiency not available for a job that has not run."
        return
    yield f"CPU Utilized: {duration(round(verdict.cpu_seconds))}"
    yield f"CPU Efficiency: {verdict.cpu_share:.2%} of {duration(facts.cpus * verdict.seconds)} core-walltime"
    yield f"Job Wall-clock time: {duration(verdict.seconds)}"
    yield f"Memory Utilized: {_size(verdict.memory)}"
    yield f"Memory Efficiency: {verdict.memory / max(facts.memory, 1):.2%} of {_size(facts.memory)}"
    if verdict.gpu_share is not None:
        yield f"GPU Efficiency: {verdict.gpu_share:.2%} of {facts.gpus} GPUs"
    if facts.running and not verdict.use.tasks:
        yield "WARNING: Without a profile, a running job's figures count only its finished steps."
        return
    if findings := verdict.findings():
        yield from ("", *(f"* {heading}. {text}" for heading, text in findings))
    if advice := verdict.advice():
        yield from ("", "Next time:", *(f"  #SBATCH {option:<19} # {why}" for option, why in advice))


def main(options: dict[str, str], operands: list[str], cluster: ClusterView) -> int:
    if len(operands) != 1:
        raise ProfileError("give one job id")
    problems = []
    for index, facts in enumerate(cluster.facts(operands[0])):
        assessment = of_job(facts, cluster)
        print(*[""] * bool(index), *_lines(facts, assessment.verdict), sep="\n")
        problems += assessment.problems
    for problem in problems:
        print(f"seff: error: {problem}", file=sys.stderr)
    return int(bool(problems))
