"""The parts of a BatchCluster that only the operator reads."""

from batchyard.model.section import Section


class Kubernetes(Section, frozen=True):
    """How the cluster runs on Kubernetes."""
