"""The container service: keeps a link to the dispatcher, and carries out its orders."""

import asyncio
import fcntl
import logging
import math
import os
import time
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from batchyard.containers.checkup import Health
from batchyard.containers.fence import Fence
from batchyard.containers.guest_books import BOOKS
from batchyard.containers.guests import Guests
from batchyard.containers.holdings import Holdings
from batchyard.containers.image_probe import ImageProbe
from batchyard.containers.ledger import MergerPort
from batchyard.containers.logins import Logins
from batchyard.containers.port import Port
from batchyard.containers.protocol import VERSION
from batchyard.containers.settings import Options, Remembered, Settings, prepare, release_plugins
from batchyard.containers.spool import Spool
from batchyard.model.node import Address
from batchyard.plugins.container import procfs
from batchyard.transport import orders
from batchyard.transport.daemon import ConfigurationError
from batchyard.transport.link import Link, Patience, connect, listen
from batchyard.transport.locator import Locator
from batchyard.transport.monitor import Measure, Vitals
from batchyard.transport.orders import Configure, Report, ToNode
from batchyard.transport.tls import Credentials, Role
from batchyard.transport.upkeep import upkeep

log = logging.getLogger(__name__)
_FIRST_RETRY_SECONDS = 0.02
_LAST_RETRY_SECONDS = 0.5
_ANY_HOST = ("0.0.0.0", "::")


async def serve(options: Options) -> None:
    try:
        service = Service(options)
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"the container service cannot start: {error}") from error
    await service.run()


def _lock(spool: Spool) -> None:
    try:
        # A POSIX lock, which no forked child could keep after this process has died.
        fcntl.lockf(
            os.open(f"{spool.path}/lock", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except (BlockingIOError, PermissionError):
        raise ConfigurationError(f"another container service is using {spool.path}") from None


def _recall(spool: Spool) -> Remembered:
    saved = spool.load("settings")
    if saved is None:
        remembered = Remembered(VERSION, os.urandom(8).hex())
        spool.save("settings", msgspec.msgpack.encode(remembered))
        spool.set_lease(0)
        return remembered
    try:
        remembered = msgspec.msgpack.decode(saved, type=Remembered)
    except msgspec.DecodeError as error:
        raise ConfigurationError(f"{spool.path}/settings cannot be read: {error}") from error
    if remembered.version > VERSION:
        raise ConfigurationError(f"{spool.path} was written by a later release")
    return remembered


def _counter(path: str, name: bytes) -> int:
    return procfs.counters(procfs.peek(path), name).get(name, 0)


class Service:
    decoder: msgspec.msgpack.Decoder[ToNode] = msgspec.msgpack.Decoder(ToNode)

    def __init__(self, options: Options) -> None:
        self._options = options
        self._credentials = Credentials(options.tls)
        self._dispatcher = Locator(options.dispatcher)
        self._spool = Spool(options.spool)
        _lock(self._spool)
        self._remembered = _recall(self._spool)
        self._holdings = Holdings(self._spool, self._report)
        if options.guests:
            self._holdings.guests = Guests(self._spool, BOOKS[options.guests])
        self._logins = Logins(self._holdings)
        self._fence = Fence(options.node, self._holdings, self._credentials)
        self._fence.witnesses = self._remembered.witnesses
        self._loop = asyncio.get_running_loop()
        self._health = Health(options.node, options.commands, self._beat_now)
        self._images = ImageProbe(options.spool, self._beat_now)
        self._started = int(time.time())
        self._settings: Settings | None = None
        self._fatal: ConfigurationError | None = None
        self._ticker: asyncio.TimerHandle | None = None
        self._complaint = ""
        self._records_wanted = self._had_profiles = False
        self._link: Link[ToNode] | None = None
        self._link_closed = asyncio.Event()
        self._welcomed = self._configured = False
        self._last_lease = self._last_heartbeat = -math.inf
        self._orders = self._orders_acknowledged = 0

    async def run(self) -> None:
        vitals = Vitals(self._measures, ready=self._is_linked)
        async with upkeep(self._options.metrics, vitals, self._credentials, self._dispatcher):
            await self._work()

    def _is_linked(self) -> bool:
        return self._link is not None and self._configured

    def _measures(self) -> list[Measure]:
        jobs = [job for job in self._holdings.jobs.values() if not job.ended]
        steps = sum(step.shepherd is not None for job in jobs for step in job.steps.values())
        return [
            Measure("node_jobs", "Jobs on this node.", len(jobs)),
            Measure("node_steps", "Steps, prologs and epilogs running on this node.", steps),
            Measure("node_linked", "Whether the dispatcher has accepted this node.", self._is_linked()),
            Measure(
                "node_frozen",
                "Whether its jobs are frozen for lack of a lease.",
                bool(jobs) and self._fence.expired,
            ),
        ]

    async def _work(self) -> None:
        if self._remembered.configure and self._spool.contents():
            self._configure(self._remembered.configure)
        try:
            await self._holdings.restore()
            await self._listen()
            await self._logins.listen()
            self._tick()
            await self._stay_linked()
        finally:
            self._health.kill()
            jobs = self._holdings.jobs
            idle = all(job.ended for job in jobs.values()) and self._spool.contents().keys() <= jobs.keys()
            self._holdings.pool.close(wait=idle)
            if idle:
                release_plugins()
                if self._holdings.guests:
                    self._holdings.guests.dismiss_all()

    async def _listen(self) -> None:
        def greet(link: Link[Any]) -> Port | MergerPort | None:
            if link.purpose == "profiles" and link.peer.role is Role.ADMIN:
                return MergerPort(link, self._holdings.ledger)
            return (
                Port(link, self._holdings, self._fence.hears_dispatcher)
                if link.purpose == "streams"
                else None
            )

        wanted = self._options.listen
        # The last port is where sruns and other nodes will look while the dispatcher is away.
        for port in (wanted.port or self._remembered.port, wanted.port):
            try:
                self._server, self._address = await listen(
                    Address(wanted.host, port), self._credentials, greet
                )
            except OSError as error:
                problem = error
            else:
                self._remember(port=self._address.port)
                return
        raise ConfigurationError(f"cannot listen on {wanted}: {problem}")

    async def _stay_linked(self) -> None:
        delay, patience = _FIRST_RETRY_SECONDS, Patience()
        while True:
            try:
                address = self._dispatcher.address()
                await connect(
                    address,
                    self._credentials,
                    "orders",
                    lambda p: p.role is Role.DISPATCHER,
                    self._greet,
                    patience,
                )
            except (OSError, ValueError) as error:
                self._complain(f"cannot reach the dispatcher: {str(error) or 'it does not answer'}")
            else:
                await self._link_closed.wait()
                delay = _FIRST_RETRY_SECONDS if self._configured or self._records_wanted else delay
            if self._fatal:
                raise self._fatal
            await asyncio.sleep(delay)
            delay = min(delay * 1.25, _LAST_RETRY_SECONDS)

    def _greet(self, link: Link[ToNode]) -> "Service":
        self._link, self._last_lease = link, time.monotonic()
        self._link_closed.clear()
        self._welcomed = self._configured = False
        self._orders = self._orders_acknowledged = 0
        host, system = self._address.host, os.uname()
        boot = procfs.read("/proc/sys/kernel/random/boot_id").decode().strip()
        link.send(
            orders.Register(
                f"{self._remembered.spool_id}/{boot}",
                Address(
                    self._options.advertise or (link.local_host if host in _ANY_HOST else host),
                    self._address.port,
                ),
                self._remembered.epoch,
                tuple(self._holdings.held(self._records_wanted)),
                tuple(report for job in self._holdings.jobs.values() for report in job.reports()),
                f"{system.sysname} {system.release} {system.version}",
                system.machine,
                _counter("/proc/stat", b"btime"),
                self._started,
                suspends=True,
            )
        )
        return self

    def closed(self) -> None:
        self._link = None
        self._link_closed.set()

    def received(self, message: ToNode) -> None:
        if isinstance(message, orders.Lease):
            self._last_lease = time.monotonic()
            self._fence.grant(message.sent)
        elif isinstance(message, orders.Refused):
            self._fatal = ConfigurationError(message.reason) if message.removed else None
            self._records_wanted = message.want_records
            self._drop_link(f"the dispatcher refuses this node: {message.reason}")
        elif isinstance(message, orders.Welcome):
            self._on_welcome(message)
        elif self._welcomed:
            if self._orders == self._orders_acknowledged:
                self._loop.call_soon(self._acknowledge)
            self._orders += 1
            self._obey(message)

    def _on_welcome(self, welcome: orders.Welcome) -> None:
        if welcome.epoch < self._remembered.epoch:
            self._drop_link(f"refusing a dispatcher of epoch {welcome.epoch}, after {self._remembered.epoch}")
            return
        log.info("linked to the dispatcher of epoch %d", welcome.epoch)
        self._welcomed, self._complaint = True, ""
        self._fence.heard()
        self._remember(epoch=welcome.epoch)
        self._records_wanted = False
        self._holdings.welcome(welcome.stale)

    def _obey(self, order: orders.Order) -> None:
        match order:
            case orders.StartJob():
                self._holdings.start_job(order.job)
            case orders.StartStep():
                self._holdings.start_step(order)
            case orders.Forget():
                self._holdings.forget(order)
            case orders.EndJob():
                self._holdings.end_job(order)
            case orders.EndStep():
                self._holdings.end_step(order)
            case orders.SignalSteps():
                self._holdings.signal(order)
            case orders.Witnesses():
                self._fence.witnesses = order.nodes
                self._remember(witnesses=order.nodes)
            case Configure():
                self._on_configure(order)

    def _on_configure(self, configure: Configure) -> None:
        if self._images.problem or (self._settings and self._settings.configure.images != configure.images):
            self._images.hasten()
        try:
            self._configure(configure)
        except ConfigurationError as error:
            if not self._holdings.jobs:
                self._fatal = error
                self._drop_link("the manifest does not suit this node")
                return
            self._report(orders.NodeFault(str(error)))  # its jobs still need it
        else:
            self._remember(configure=configure)
        self._configured = True
        self._beat_now()

    def _beat_now(self) -> None:
        self._last_heartbeat = -math.inf
        self._tick()

    def _configure(self, configure: Configure) -> None:
        if not self._settings or self._settings.configure != configure:
            self._settings = self._holdings.settings = Settings(self._options, configure)
            self._fence.timeouts = configure.timeouts
            with suppress(OSError):  # tried again for the first launch
                self._holdings.pool.start_parent(self._settings.plugins)

    def _remember(self, **changes: object) -> None:
        remembered = replace(self._remembered, **changes)
        if remembered != self._remembered:
            self._remembered = remembered
            try:
                self._spool.save("settings", msgspec.msgpack.encode(remembered))
            except OSError as error:
                log.error("cannot save the node's settings: %s", error)

    def _report(self, report: Report) -> None:
        """Dropped while there is no link, since registering says everything again."""
        if self._link:
            self._link.send(report)

    def _acknowledge(self) -> None:
        if self._link and self._orders > self._orders_acknowledged:
            self._orders_acknowledged = self._orders
            self._link.send(orders.Received(self._orders))

    def _tick(self) -> None:
        now, timeouts = time.monotonic(), self._fence.timeouts
        if self._ticker:
            self._ticker.cancel()
        self._ticker = self._loop.call_later(min(timeouts.heartbeat, 0.5), self._tick)
        if self._link and now - self._last_lease > timeouts.silence:
            self._drop_link("the dispatcher has gone silent")
        has_profiles = self._holdings.ledger.any_left(job for job, _ in self._holdings.jobs)
        if has_profiles != self._had_profiles:
            self._had_profiles, self._last_heartbeat = has_profiles, -math.inf
        if self._settings:
            site = self._settings.configure
            self._health.follow(site.health_check, site.cluster, busy=bool(self._holdings.jobs))
            self._images.follow(self._settings.launcher)
        # Timers are not exact, and a heartbeat that is a little early does no harm.
        if self._link and self._configured and now - self._last_heartbeat > timeouts.heartbeat - 0.5:
            self._last_heartbeat = now
            plugin = prepare(self._holdings.settings.plugins)
            free = _counter("/proc/meminfo", b"MemAvailable") >> 10
            self._link.send(
                orders.Heartbeat(
                    now,
                    plugin,
                    tuple(self._fence.witnesses),
                    os.getloadavg()[0],
                    free,
                    has_profiles,
                    checking=self._health.first_run_pending or self._images.first_run_pending,
                    image_problem=self._images.problem,
                    health=self._health.finding,
                    gpu_shortage=self._holdings.settings.gpu_shortage(),
                )
            )
        self._fence.tick()
        self._holdings.tick()
        self._logins.tick()

    def _drop_link(self, why: str) -> None:
        self._complain(why)
        if self._link:
            self._link.close()

    def _complain(self, text: str) -> None:
        if text != self._complaint:
            self._complaint = text
            log.warning("%s", text)
