"""What `scontrol show licenses` prints."""

from collections import Counter

from batchyard.model import licenses
from batchyard.slurm.reports import paging
from batchyard.slurm.reports.documents import Document
from batchyard.slurm.session import Session
from batchyard.transport.requests import GetCluster, GetJobs


async def documents(session: Session, only: str) -> list[Document]:
    totals = (await session.call(GetCluster(nodes=False))).manifest.spec.licenses
    used: Counter[str] = Counter()
    if totals:
        async for page in paging.pages(session, GetJobs()):
            for job in page.jobs:
                if job.active and job.allocation:
                    used.update(licenses.parse(job.spec.licenses))
    return [
        {
            "LicenseName": name,
            "Total": total,
            "Used": used[name],
            "Free": max(0, total - used[name]),
            "Reserved": 0,
            "Remote": False,
        }
        for name, total in totals.items()
        if only in ("", name)
    ]


def text(document: Document, *, one_line: bool) -> str:
    counts = " ".join(f"{key}={document[key]}" for key in ("Total", "Used", "Free", "Reserved"))
    separator = " " if one_line else "\n    "
    return f"LicenseName={document['LicenseName']}{separator}{counts} Remote=no\n"
