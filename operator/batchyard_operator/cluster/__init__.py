"""The BatchCluster controller."""

from batchyard_operator.cluster.fleet import register
from batchyard_operator.cluster.kind import KIND

KINDS = (KIND,)
__all__ = ["KINDS", "register"]
