"""A site's submit policy is a Python file that defines `check(job: Job)`."""

from batchyard.plugins.submit.job import Job

__all__ = ["Job"]
