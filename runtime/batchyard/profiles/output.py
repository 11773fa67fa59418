"""Writes frames to a file as they come, so that memory does not grow with the job."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import polars as pl

from batchyard.hdf5.folder import replacing


@contextmanager
def _destination(path: str) -> Iterator[BinaryIO]:
    """A file appears whole or not at all. Standard output, a pipe or a device is written to."""
    with ExitStack() as stack:
        target: int | str = path
        if path in ("-", "/dev/stdout"):
            target = os.dup(1)
        elif os.path.isfile(path) or not os.path.exists(path):
            target = stack.enter_context(replacing(path, durable=False))
        yield stack.enter_context(open(target, "wb"))


def write_csv(frames: Iterator[pl.DataFrame], path: str, header: Sequence[str] | None = None) -> None:
    with _destination(path) as file:
        for index, frame in enumerate(frames):
            if not index:
                pl.DataFrame([header or frame.columns], orient="row").write_csv(file, include_header=False)
            frame.write_csv(file, include_header=False, float_precision=6, float_scientific=False)


def write_parquet(frames: Iterator[pl.DataFrame], path: str) -> None:
    with _destination(path) as file, tempfile.TemporaryDirectory(prefix="profile-") as scratch:
        parts: list[str] = []
        for frame in frames:
            frame.write_parquet(
                part := f"{scratch}/{len(parts)}.parquet", compression="lz4", statistics=False
            )
            parts.append(part)
        pl.scan_parquet(parts, glob=False, low_memory=True).sink_parquet(file)
