"""The images for a rig that has no registry: Batchyard's, by `make image`, and a stock one."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

from tests.harness import REPOSITORY

IMAGE = "localhost/batchyard:test"
STOCK_IMAGE = "localhost/stock:test"
_CACHE = REPOSITORY / ".cache/kubernetes"
_STOCK_PROGRAMS = "sh bash env id printf"


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def _cached(name, make):
    path = _CACHE / name
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        make(draft := _CACHE / f"{os.getpid()}.{name}")
        draft.rename(path)
    return path


def _base_root(path):
    slim = [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "man", "locale", "info")]
    packages = "python3-pip,libstdc++6,openssh-server,sssd-ldap,libnss-sss,libpam-sss,slapd"
    _run(
        "mmdebstrap",
        "--variant=essential",
        "--dpkgopt=force-unsafe-io",
        f"--include={packages}",
        *slim,
        "bookworm",
        path,
    )


def _wheels(path):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"], "patchelf"]
    wanted += extras["operator"] + extras["postgres"]
    _run(sys.executable, "-m", "pip", "wheel", "-c", REPOSITORY / "constraints.txt", "-w", path, *wanted)


def build_batchyard(work):
    """Returns its archive."""
    pins = sha256(
        b"".join((REPOSITORY / name).read_bytes() for name in ("constraints.txt", "pyproject.toml"))
    )
    with ThreadPoolExecutor() as threads:
        root = threads.submit(_cached, "base-with-ssh.tar", _base_root)
        wheels = _cached(f"wheels-{pins.hexdigest()[:12]}", _wheels)
    buildah = ["buildah", "--root", f"{work}/buildah", "--runroot", f"{work}/buildah-run"]
    base = _archive(work / "base.tar", "localhost/base:test", root.result().read_bytes(), [])
    _run(*buildah, "pull", f"docker-archive:{base}")
    options = (
        f"--isolation chroot --pull-never --volume {wheels}:/wheels:ro"
        " --build-arg 'PIP_OPTIONS=--no-index --find-links /wheels'"
    )
    settings = {
        "IMAGE": f"docker-archive:{work}/batchyard.tar:{IMAGE}",
        "BASE": "localhost/base:test",
        "BUILDER": " ".join(buildah),
        "IMAGE_ARGS": options,
    }
    # Its own mount namespace, so that nothing stays mounted.
    _run("unshare", "--mount", "make", "image", env=os.environ | settings, cwd=REPOSITORY)
    shutil.rmtree(work / "buildah")
    return work / "batchyard.tar"


def build_stock(work):
    """A few programs and an MPI job, with no Python and only the libraries that they need."""
    _run("mpicc.mpich", "-o", work / "mpi-program", REPOSITORY / "tests/mpi/program.c")
    files = {
        f"{top}/bin/{name}": shutil.which(name) for name in _STOCK_PROGRAMS.split() for top in ("", "/usr")
    }
    files["/opt/stock/mpi-program"] = work / "mpi-program"
    files |= {path: path for path in re.findall(r"(/\S+) \(0x", _run("ldd", *files.values()))}
    texts = {
        "/etc/passwd": "root:x:0:0::/root:/bin/sh\nstock:x:1001:1001::/:/bin/sh\n",
        "/etc/group": "root:x:0:\n",
        "/etc/profile": "for file in /etc/profile.d/*.sh; do . $file; done\n",
    }
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name, source in files.items():
            _add(tar, name, Path(source).read_bytes())
        for name, text in texts.items():
            _add(tar, name, text.encode())
        folder = tarfile.TarInfo("tmp")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(folder)
    environment = ["PATH=/opt/stock:/usr/local/bin:/bin", "PYTHONHOME=/opt/stock"]
    return _archive(work / "stock.tar", STOCK_IMAGE, layer.getvalue(), environment)


def _add(tar, name, content):
    entry = tarfile.TarInfo(name.lstrip("/"))
    entry.size, entry.mode = len(content), 0o755
    tar.addfile(entry, io.BytesIO(content))


def _archive(path, name, layer, environment):
    config = {
        "os": "linux",
        "architecture": _run("dpkg", "--print-architecture").strip(),
        "config": {"Env": environment or ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
        "history": [{}],
    }
    contents = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as tar:
        _add(tar, "layer.tar", layer)
        _add(tar, "config.json", json.dumps(config).encode())
        _add(tar, "manifest.json", json.dumps(contents).encode())
    return path
