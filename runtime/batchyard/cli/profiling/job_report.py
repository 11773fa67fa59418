"""`batchyard report job`."""

import os
import re
import sys
from pathlib import Path

from batchyard.cli.errors import LaunchError
from batchyard.cli.profiling import assessment
from batchyard.cli.profiling.cluster import ClusterView
from batchyard.cli.reports import deliver
from batchyard.hdf5.folder import ProfileError
from batchyard.profiles.page import job_page


def write_report(subject: str, folder: str | None, output: str | None) -> int:
    try:
        if re.fullmatch(r"[0-9]+(_[0-9]+)?", subject) and not os.path.isfile(subject):
            cluster = ClusterView.in_folder(folder)
            facts = cluster.facts(subject)[-1]
            if not facts.started:
                raise ProfileError(f"job {subject} has not run")
            found, name = assessment.of_job(facts, cluster), f"job_{subject}"
        else:
            found, name = assessment.of_files([subject]), Path(subject).stem
            if not found.digest and not found.verdict.facts:
                raise ProfileError(f"{subject} holds no samples")
    except ProfileError as error:
        raise LaunchError(str(error)) from None
    deliver(
        job_page(found.verdict, found.digest, Path(subject).name, found.problems), output or f"{name}.html"
    )
    for problem in found.problems:
        print(f"batchyard: error: {problem}", file=sys.stderr)
    return int(bool(found.problems))
