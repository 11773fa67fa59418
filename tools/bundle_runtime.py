"""Makes a runtime that needs nothing from the image around it: `bundle_runtime.py FOLDER [PIP OPTIONS]`.

It holds this Python, its loader and libraries, and the project in the current folder. A pod copies it into a
stock image, whose libc may be older or absent. It works only at the path for which it was made.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

EXTRAS = "operator,postgres"
_UNUSED = shutil.ignore_patterns(
    "site-packages", "sitecustomize.py", "test", "idlelib", "tkinter", "_tkinter*", "ensurepip", "config-3*"
)
# Pods cannot keep byte code, so it is made here, but not the 100 MB of it that they would never load.
_SELDOM_IMPORTED = r"packages/(kubernetes|plotly|pygments/lexers|.*/tests)/"
_IMPORTED_AT_START = (
    "import alembic.command, kopf, kubernetes; kubernetes.config.load_config, kubernetes.client.Configuration"
)
# glibc opens it to end a thread, so nothing lists it.
_OPENED_LATER = "libgcc_s.so.1"
# Where the base has it. Another image's own may need a newer libc than this one.
_DIRECTORY_CLIENT = "libnss_sss.so.2"


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy_libraries(folder: Path, programs: list[Path]) -> Path:
    """Returns the loader."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    # A wheel's own libraries find each other through the module that loads them.
    if missing := set(re.findall(r"(\S+) => not found", listing)) - {path.name for path in programs}:
        sys.exit(f"the base image lacks {', '.join(sorted(missing))}")
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    libc = next(path for path in libraries if path.name == "libc.so.6")
    libraries |= {libc.with_name(_OPENED_LATER), *libc.parent.glob(_DIRECTORY_CLIENT)}
    for path in libraries:
        if not path.is_relative_to(folder):
            shutil.copy(path, folder / "lib")
    return next((folder / "lib").glob("ld*.so.*"))


def bundle(folder: Path, pip_options: list[str]) -> None:
    python, standard = folder / "bin/python3", Path(sysconfig.get_path("stdlib"))
    shutil.copytree(standard, folder / "lib" / standard.name, ignore=_UNUSED)
    python.parent.mkdir()
    shutil.copy(sys.executable, python)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile"]
    install += ["--constraint", "constraints.txt", *pip_options, "--target"]
    with tempfile.TemporaryDirectory() as tools:
        output(*install, tools, "patchelf")
        loader = copy_libraries(folder, [Path(sys.executable)])
        # An RPATH, unlike a RUNPATH, also serves what is loaded later, and comes before LD_LIBRARY_PATH.
        paths = ("--set-interpreter", loader, "--force-rpath", "--set-rpath", folder / "lib")
        output(f"{tools}/bin/patchelf", *paths, python)
    packages = output(python, "-Ic", "import site; print(site.getsitepackages()[0])").strip()
    output(*install, packages, f".[{EXTRAS}]")
    copy_libraries(
        folder, [Path(sys.executable), *(folder / "lib").glob("*/**/*.so"), *Path(packages).rglob("*.so*")]
    )
    output(python, "-Im", "compileall", "-qq", "-j0", "-x", _SELDOM_IMPORTED, folder)
    output(python, "-Ic", _IMPORTED_AT_START)
    command = folder / "bin/batchyard"
    command.write_text(f'#!/bin/sh\nexec {python} -I -m batchyard "$@"\n')
    command.chmod(0o755)


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), sys.argv[2:])
