"""What every daemon does at its start: the common options, logging, and an event loop that SIGTERM ends."""

import argparse
import asyncio
import contextlib
import ctypes
import gc
import logging
import resource
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import uvloop

from batchyard.model.node import Address

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
EXIT_CONFIGURATION = 78
"""Starting it again unchanged will not help. The last line of its log says why."""


class ConfigurationError(Exception):
    pass


def daemon_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tls", type=Path, required=True, help="the folder with its certificate and key")
    parser.add_argument("--metrics", type=Address.parse, help="HOST:PORT for /metrics, /healthz and /readyz")
    return parser


def run_daemon(main: Coroutine[Any, Any, None]) -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # A full disk must not turn each log line into a traceback.
    logging.raiseExceptions = False
    # glibc would give each large message's memory back and fault it in again, which doubles a stream's cost.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            mallopt(option, 8 << 20)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        uvloop.run(_until_stopped(main))
    except ConfigurationError as error:
        logging.error("%s", error)
        return EXIT_CONFIGURATION
    return 0


async def _until_stopped(main: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(main)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await task
