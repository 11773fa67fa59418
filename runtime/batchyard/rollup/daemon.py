"""Makes a pass every few minutes, each in a child process, so that between them it holds next to nothing."""

import argparse
import asyncio
import json
import logging
import os
import signal
import sys
import time
from dataclasses import dataclass

from batchyard.model.node import Address
from batchyard.transport.daemon import ConfigurationError, run_daemon
from batchyard.transport.monitor import Measure, Vitals
from batchyard.transport.upkeep import upkeep

_STUCK_SECONDS = 4 * 3600
_FIRST_RETRY_SECONDS = 2

log = logging.getLogger(__name__)


@dataclass
class Health:
    passes: int = 0
    failures: int = 0
    failures_in_a_row: int = 0
    succeeded_at: float = 0
    seconds: float = 0
    busy_since: float | None = None

    def measures(self) -> list[Measure]:
        return [
            Measure("rollup_passes_total", "Passes made, failed ones included.", self.passes),
            Measure("rollup_failures_total", "Passes in which any cluster failed.", self.failures),
            Measure(
                "rollup_last_success_seconds", "When a pass last succeeded, in Unix time.", self.succeeded_at
            ),
            Measure("rollup_pass_seconds", "How long the latest pass took.", self.seconds),
        ]

    def alive(self) -> bool:
        return self.busy_since is None or time.monotonic() - self.busy_since < _STUCK_SECONDS

    def ready(self) -> bool:
        return bool(self.succeeded_at) and not self.failures_in_a_row


async def _pass(options: argparse.Namespace) -> bool:
    """The options go through a pipe, since URLs have passwords."""
    command = sys.executable, "-P", "-m", "batchyard.rollup.one_pass"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    child = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE, env=environment)
    try:
        await child.communicate(json.dumps(vars(options), default=str).encode())
    finally:
        if child.returncode is None:
            child.send_signal(signal.SIGKILL)  # its transaction is rolled back
            await child.wait()
    if child.returncode == os.EX_CONFIG:
        raise ConfigurationError("the rollup cannot work as it is configured; the line above says why")
    if child.returncode and child.returncode < 0:
        log.error("a pass was ended by signal %d", -child.returncode)
    return not child.returncode


async def _serve(options: argparse.Namespace) -> None:
    try:
        metrics = Address.parse(options.metrics) if options.metrics else None
    except ValueError as error:
        raise ConfigurationError(f"--metrics: {error}") from None
    health = Health()
    async with upkeep(metrics, Vitals(health.measures, health.alive, health.ready)):
        while True:
            health.busy_since = began = time.monotonic()
            worked = await _pass(options)
            health.busy_since, health.seconds = None, time.monotonic() - began
            health.passes += 1
            health.failures += not worked
            health.failures_in_a_row = 0 if worked else health.failures_in_a_row + 1
            health.succeeded_at = time.time() if worked else health.succeeded_at
            retry = _FIRST_RETRY_SECONDS * 1.5 ** min(health.failures_in_a_row, 20)
            await asyncio.sleep(options.interval if worked else min(retry, options.interval))


def serve(options: argparse.Namespace) -> int:
    os.nice(10)  # jobs and the dispatcher come first
    return run_daemon(_serve(options))
