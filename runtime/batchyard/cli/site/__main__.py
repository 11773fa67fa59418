"""`python -m batchyard.cli.site MODULE.FUNCTION`: arguments in and the result out, as JSON objects.

A function that can change something says whether it did, and with `check` only whether it would.
"""

import importlib
import inspect
import os
import sys

import msgspec

from batchyard.cli.errors import LaunchError
from batchyard.model.errors import RequestError


def main() -> int:
    os.umask(0o022)
    os.chdir("/")
    module, name = sys.argv[1].split(".")
    function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    parameters = inspect.signature(function).parameters
    try:
        arguments = {
            key: msgspec.convert(value, parameters[key].annotation, strict=False)
            for key, value in msgspec.json.decode(sys.stdin.read()).items()
        }
        print(msgspec.json.encode(function(**arguments)).decode())
    except (LaunchError, RequestError, OSError, msgspec.ValidationError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
