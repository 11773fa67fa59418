"""Installs three booted hosts, and then runs the playbook again: `make bench-ansible`."""

import tempfile
import time
from pathlib import Path

from tests.molecule.hosts import Hosts


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="batchyard-", dir="/var/tmp") as folder:
        hosts = Hosts(Path(folder), "site", shortcuts=False)
        try:
            hosts.boot(3)
            print("\n| Workload | Batchyard |\n| --- | --- |")
            for title in "Install on three hosts", "Rerun unchanged":
                began = time.monotonic()
                hosts.play("site")
                print(f"| {title} | {time.monotonic() - began:.0f} s |")
        finally:
            hosts.down()


if __name__ == "__main__":
    main()
