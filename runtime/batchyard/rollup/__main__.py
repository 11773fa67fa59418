"""The rollup daemon. It imports what it needs only when it needs it, so that starting one costs little."""

import argparse
import os
import sys
import time

from batchyard.rollup.options import DESCRIPTION, add_options, conflict, is_single


def run(options: argparse.Namespace) -> int:
    options.database = options.database or os.environ.get("BATCHYARD_DATABASE")
    if not (options.from_sacct or options.from_batchyard or options.load):
        options.from_slurm = options.from_slurm or os.environ.get("BATCHYARD_SLURM_DATABASE")
    if problem := conflict(options):
        print(f"batchyard: error: {problem}", file=sys.stderr)
        return 1 if is_single(options) else os.EX_CONFIG
    if is_single(options):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start one for each CPU
        from batchyard.rollup.one_pass import run_once

        return run_once(options)
    time.sleep(options.delay)
    from batchyard.rollup.daemon import serve

    return serve(options)


def main() -> int:
    parser = argparse.ArgumentParser(description=DESCRIPTION)
    add_options(parser)
    return run(parser.parse_args())


if __name__ == "__main__":
    sys.exit(main())
