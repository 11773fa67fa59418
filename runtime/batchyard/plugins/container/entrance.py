"""A way into a step's container that is mere data. Starters load this file alone, so it imports only `os`."""

import os

Entrance = tuple[list[tuple[str, bytes]], tuple[int, ...]]
"""What to write to which files, and then the CPUs to take, if any."""


def pass_through(entrance: Entrance) -> None:
    writes, cpus = entrance
    for path, data in writes:
        descriptor = os.open(path, os.O_WRONLY)
        os.write(descriptor, data)
        os.close(descriptor)
    if cpus:
        os.sched_setaffinity(0, cpus)
