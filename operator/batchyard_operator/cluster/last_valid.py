"""Keeps a cluster's last valid spec, for an operator that starts while the present one is invalid."""

from contextlib import suppress

import msgspec

from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError
from batchyard_operator.api import Object
from batchyard_operator.cluster import names, spec
from batchyard_operator.cluster.names import Plan
from batchyard_operator.cluster.owned import Owned

_PART, _KEY = "last-valid", "cluster.json"


def record(plan: Plan) -> Object:
    """Apart from the settings, which pods mount, since this has the pod templates too."""
    return plan.object(names.CONFIG_MAPS, _PART, data={_KEY: msgspec.json.encode(plan.manifest).decode()})


async def recall(owned: Owned, cluster: str) -> BatchCluster | None:
    kept = (await owned.list(names.CONFIG_MAPS)).get(f"{cluster}-{_PART}")
    if kept and owned.is_mine(kept):
        with suppress(KeyError, msgspec.DecodeError, ManifestError):
            return spec.read(msgspec.json.decode(kept["data"][_KEY]))
    return None
