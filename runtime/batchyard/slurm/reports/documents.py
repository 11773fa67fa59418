"""--json and --yaml, in the envelope of Slurm's REST interface v0.0.38."""

from collections.abc import Iterable, Iterator

import msgspec

from batchyard.slurm.options import SLURM_VERSION
from batchyard.slurm.reports.table import emit
from batchyard.slurm.session import Session

Document = dict[str, object]


async def dump(
    session: Session,
    kind: str,
    entries: Iterable[Document],
    *,
    as_yaml: bool = False,
    database: bool = False,
    once: bool = True,
) -> None:
    """An entry is encoded when it is made, so that a long list is never held twice."""
    major, minor, micro = map(int, SLURM_VERSION.split("."))
    plugin = {
        "type": f"openapi/{'db' if database else ''}v0.0.38",
        "name": f"Slurm OpenAPI {'DB ' if database else ''}v0.0.38",
    }
    slurm = {"version": {"major": major, "micro": micro, "minor": minor}, "release": SLURM_VERSION}
    envelope: Document = {"meta": {"plugin": plugin, "Slurm": slurm}, "errors": []}
    await emit(session, (_yaml if as_yaml else _json)(envelope, kind, entries), once=once)


def _json(envelope: Document, kind: str, entries: Iterable[Document]) -> Iterator[str]:
    def encode(document: Document) -> str:
        return msgspec.json.format(msgspec.json.encode(document)).decode()

    yield encode(envelope).removesuffix("\n}") + f',\n  "{kind}": ['
    for position, entry in enumerate(entries):
        yield ("," if position else "") + ("\n" + encode(entry)).replace("\n", "\n    ")
    yield "\n  ]\n}\n"


def _yaml(envelope: Document, kind: str, entries: Iterable[Document]) -> Iterator[str]:
    import yaml  # 20 ms that no other report needs

    def encode(document: object) -> str:
        text: str = yaml.safe_dump(msgspec.to_builtins(document), sort_keys=False)
        return text

    yield encode(envelope) + f"{kind}:"
    empty = True
    for entry in entries:
        yield "\n" * empty + encode([entry])
        empty = False
    yield " []\n" * empty
