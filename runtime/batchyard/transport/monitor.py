"""A daemon's HTTP port: /metrics for Prometheus, /healthz for liveness, and /readyz."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from batchyard.model.node import Address

_REQUEST_SECONDS = 10


@dataclass(frozen=True)
class Measure:
    """A counter if its name ends in `_total`, and otherwise a gauge. `batchyard_` goes before the name."""

    name: str
    help: str
    value: float | Mapping[str, float]
    label: str = ""
    """What the keys of a mapping are."""


@dataclass
class Vitals:
    """Called on the event loop, so that a stuck loop fails every probe."""

    measures: Callable[[], Iterable[Measure]] = field(default=tuple)
    alive: Callable[[], bool] = field(default=lambda: True)
    ready: Callable[[], bool] = field(default=lambda: True)


async def serve_monitor(address: Address, vitals: Vitals) -> asyncio.Server:
    # Megabytes that a daemon without this port does not pay.
    from prometheus_client import PROCESS_COLLECTOR, CollectorRegistry, Metric, generate_latest

    class Collector:
        def collect(self) -> Iterable[Metric]:
            yield from PROCESS_COLLECTOR.collect()
            for measure in vitals.measures():
                name = f"batchyard_{measure.name}"
                kind = "counter" if name.endswith("_total") else "gauge"
                metric = Metric(name.removesuffix("_total"), measure.help, kind)
                values = measure.value if isinstance(measure.value, Mapping) else {"": measure.value}
                for key, value in values.items():
                    metric.add_sample(name, {measure.label: key} if measure.label else {}, value)
                yield metric

    registry = CollectorRegistry()
    registry.register(Collector())
    pages: dict[bytes, Callable[[], bytes | bool]] = {
        b"/metrics": partial(generate_latest, registry),
        b"/healthz": lambda: vitals.alive(),
        b"/readyz": lambda: vitals.ready(),
    }
    return await asyncio.start_server(partial(_answer, pages), address.host, address.port)


async def _answer(
    pages: Mapping[bytes, Callable[[], bytes | bool]],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    errors = (OSError, EOFError, asyncio.LimitOverrunError, IndexError)
    with contextlib.closing(writer), contextlib.suppress(*errors):
        request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_SECONDS)
        page = pages.get(request.split()[1].partition(b"?")[0])
        result = page() if page else False
        status = b"200 OK" if result else b"503 Service Unavailable" if page else b"404 Not Found"
        body = result if isinstance(result, bytes) else status + b"\n"
        headers = b"Content-Type: text/plain; version=0.0.4\r\nContent-Length: %d\r\n" % len(body)
        writer.write(b"HTTP/1.0 " + status + b"\r\n" + headers + b"\r\n" + body)
