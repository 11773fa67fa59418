"""Runs sh5util or seff, and turns their failures into messages."""

import atexit
import gc
import io
import signal
import sys
from importlib import import_module

from batchyard.cli.profiling.cluster import ClusterView
from batchyard.hdf5.folder import ProfileError
from batchyard.model.errors import RequestError
from batchyard.slurm.options import SLURM_VERSION
from batchyard.slurm.profile_options import SEFF, SH5UTIL
from batchyard.slurm.session import CommandError


def run(name: str, arguments: list[str], cluster: ClusterView) -> int:
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(errors="surrogateescape")
    atexit.register(gc.freeze)  # collecting NumPy's and h5py's objects at exit serves nothing
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a draft is removed
    table = {"sh5util": SH5UTIL, "seff": SEFF}[name]
    try:
        found, operands = table.parse(arguments)
        answers = {
            "help": table.help(),
            "usage": f"Usage: {table.usage}\n",
            "version": f"slurm {SLURM_VERSION}\n",
        }
        for option, _ in found:
            if option in answers:
                print(answers[option], end="")
                return 0
        code: int = import_module(f"batchyard.cli.profiling.{name}").main(dict(found), operands, cluster)
    except CommandError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except (ProfileError, RequestError, OSError) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return code
