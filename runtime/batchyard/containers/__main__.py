"""The container service: `python -m batchyard.containers`."""

import argparse
import os
import sys

from batchyard.containers.guest_books import BOOKS
from batchyard.containers.service import serve
from batchyard.containers.settings import Options
from batchyard.containers.shepherd.output import keep_freed_buffers
from batchyard.model.node import Address
from batchyard.transport.daemon import daemon_parser, run_daemon


def _cpus(text: str) -> tuple[int, ...]:
    cpus = () if text == "none" else tuple(map(int, text.split(",")))
    if unusable := set(cpus) - os.sched_getaffinity(0):
        raise argparse.ArgumentTypeError(f"this process may not use CPU {min(unusable)}")
    return cpus


def main() -> int:
    parser = daemon_parser("Runs a node's jobs.")
    parser.add_argument("--node", required=True, help="the node's name, as in its certificate")
    parser.add_argument("--spool", type=os.path.abspath, required=True, help="the node's own folder")
    parser.add_argument("--dispatcher", required=True, metavar="HOST:PORT|@FILE")
    parser.add_argument("--listen", type=Address.parse, required=True, metavar="HOST:PORT")
    parser.add_argument("--advertise", metavar="HOST", help="where other hosts reach this one")
    parser.add_argument("--cpus", type=_cpus, metavar="0,1,2|none", help="the host CPUs that are the node's")
    parser.add_argument("--commands", type=os.path.abspath, help="the folder of sbatch, srun and the rest")
    parser.add_argument("--guests", choices=BOOKS, help="where to name the users whom the host does not know")
    parser.add_argument(
        "--pretend-gpus", action="store_true", help="with no GPU here, go on as if there were"
    )
    given = parser.parse_args()
    keep_freed_buffers()
    return run_daemon(serve(Options(**vars(given))))


sys.exit(main())
