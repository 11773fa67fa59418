"""Writes the chart's definitions: `python -m batchyard_operator.crds charts/batchyard/definitions`."""

import sys
from pathlib import Path

import yaml

from batchyard_operator import cluster, jobs

_HEADER = "# Generated from the model by `make crds`.\n"


def files() -> dict[str, str]:
    return {
        f"{kind.resource.plural}.yaml": _HEADER + yaml.dump(kind.definition(), Dumper=_Plain, sort_keys=False)
        for kind in (*cluster.KINDS, *jobs.KINDS)
    }


class _Plain(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


if __name__ == "__main__":
    for name, text in files().items():
        Path(sys.argv[1], name).write_text(text)
