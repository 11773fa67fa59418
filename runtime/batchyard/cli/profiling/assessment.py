"""Finds all that is known of a job, for seff and for its page."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from batchyard.cli.profiling.cluster import ClusterView
from batchyard.hdf5.folder import ProfileError, job_paths, merged_name, taking_turns
from batchyard.profiles.facts import Facts
from batchyard.profiles.verdict import Verdict

if TYPE_CHECKING:
    from batchyard.profiles.digest import Digest


@dataclass
class Assessment:
    verdict: Verdict
    digest: "Digest | None"
    problems: list[str]


def of_files(paths: list[str], facts: Facts | None = None) -> Assessment:
    from batchyard.profiles.digest import digest_of
    from batchyard.profiles.sources import samples_in

    with samples_in(paths) as samples:
        digest = digest_of(samples)
        if samples.facts and not facts:
            facts = msgspec.json.decode(samples.facts, type=Facts)
    return Assessment(Verdict(facts, digest.use if digest else None), digest, samples.problems)


def of_job(facts: Facts, cluster: ClusterView) -> Assessment:
    """Accounting is public, so another user's job is assessed by that alone."""
    folder, problems = os.path.join(cluster.profiles(), facts.user), []
    try:
        with taking_turns(folder):
            paths = job_paths(folder, facts.id)
            if _is_here(facts):
                paths.append(merged_name(facts.id))
            if paths:
                return of_files(paths, facts)
    except PermissionError:
        pass
    except ProfileError as error:
        problems.append(str(error))
    return Assessment(Verdict(facts, None), None, problems)


def _is_here(facts: Facts) -> bool:
    """Whether its user has merged it into this folder, and it is not some older job's of the same id."""
    name = merged_name(facts.id)
    return os.path.exists(name) and 0 < facts.started <= os.path.getmtime(name)
