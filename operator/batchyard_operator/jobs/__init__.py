"""The BatchJob controller."""

from batchyard_operator.jobs.controller import register
from batchyard_operator.jobs.kind import KIND

KINDS = (KIND,)
__all__ = ["KINDS", "register"]
