"""Runs each task under `apptainer exec`.

What has to be fetched, converted or unpacked is built once for each job and node, in the job's TMPDIR.
"""

import errno
import fcntl
import os
import zlib
from collections.abc import Iterator, Mapping

from batchyard.model.image import Mount
from batchyard.plugins.container import procfs
from batchyard.plugins.launch.interface import Environment, LaunchPlugin, Request, Trial

_DEFAULTS = {"program": "apptainer", "gpus": "nv"}
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_QUIETLY = ("--silent", "--nocolor")
_PROGRAM_FOLDERS = ("/usr", "/bin", "/lib", "/lib64")
_FUSE = "/dev/fuse"
_SQUASHFS = b"hsqs"
_SIF_OFFSETS = range(0, 64 << 20, 4096)
"""Where a SIF file's squashfs may begin: on a page boundary, after its metadata."""
_PARENT = b"Apptainer runtime parent"
_FILE_SYSTEMS = (b"squashfuse", b"fuse-overlayfs", b"fuse2fs", b"gocryptfs")
_LEFT_BY_AN_IMAGE = [
    b"%s_%s" % (prefix, name)
    for prefix in (b"APPTAINER", b"SINGULARITY")
    for name in (b"APPNAME", b"BIND", b"COMMAND", b"CONTAINER", b"ENVIRONMENT", b"NAME", b"NO_EVAL")
]
# Each task has a user namespace of its own, from which it cannot reach into another's memory or /proc.
_MPI_DEFAULTS = {
    b"UCX_POSIX_USE_PROC_LINK": b"n",
    b"UCX_TLS": b"^cma",
    b"UCX_WARN_INVALID_CONFIG": b"n",  # or a UCX without CMA says so on standard output
    b"FI_SHM_DISABLE_CMA": b"1",
    b"OMPI_MCA_btl_vader_single_copy_mechanism": b"none",
}


class Apptainer(LaunchPlugin):
    def __init__(self, options: Mapping[str, str]) -> None:
        for name in options.keys() - _DEFAULTS.keys():
            raise ValueError(f"there is no option {name!r}; they are {', '.join(_DEFAULTS)}")
        self._options = _DEFAULTS | dict(options)
        if self._options["gpus"] not in ("nv", "rocm"):
            raise ValueError("`gpus` is nv or rocm")

    def _program(self) -> str:
        return _find(self._options["program"], *os.environ.get("PATH", "").split(":"))

    def probe(self, trial: Trial, scratch: str) -> str:
        """Runs the node's own /bin/true in an image file that is otherwise empty."""
        try:
            program = self._program()
        except FileNotFoundError as error:
            return str(error.strerror)
        environment = {"PATH": f"{os.path.dirname(program)}:{_SYSTEM_PATH}", "TMPDIR": scratch}
        folder, file, passed = f"{scratch}/empty", f"{scratch}/empty.sif", f"{scratch}/passed.sif"
        # The file is kept only by a trial that passes, so one that a crash has damaged is built again.
        try:
            os.rename(passed, file)
        except FileNotFoundError:
            trial(["mkdir", "-p", folder], environment)
            if problem := trial([program, *_QUIETLY, "build", "--force", file, folder], environment):
                return problem
        image = file
        if trial(["sh", "-c", f": <>{_FUSE}"], environment):
            image = f"{scratch}/unpacked"
            if problem := trial(_unpacking(program, file, image), environment):
                return problem
        mounts = [_mount(Mount(path, path)) for path in _PROGRAM_FOLDERS if os.path.isdir(path)]
        if not (problem := trial([program, *_QUIETLY, "exec", *mounts, image, "/bin/true"], environment)):
            os.rename(file, passed)
        return problem

    def command(self, request: Request, argv: list[bytes], environment: Environment) -> list[bytes]:
        program = self._program()
        for name in map(os.fsencode, request.image.variables):
            if name in environment:
                environment[b"APPTAINERENV_" + name] = environment[name]
        if b"APPTAINER_CONTAINER" in environment:  # srun was run in an image
            for name in _LEFT_BY_AN_IMAGE:
                environment.pop(name, None)
        if request.commands:
            added = environment.get(b"APPTAINERENV_PREPEND_PATH"), os.fsencode(request.commands)
            environment[b"APPTAINERENV_PREPEND_PATH"] = b":".join(filter(None, added))
        if environment.get(b"SLURM_STEP_NUM_TASKS", b"1") != b"1":
            environment |= _MPI_DEFAULTS | environment
        environment[b"PATH"] = os.fsencode(os.path.dirname(program)) + b":" + environment.get(b"PATH", b"")
        image = _runnable(program, request, environment)
        if request.gpus and _is_bare(image):
            environment.setdefault(b"APPTAINERENV_LD_LIBRARY_PATH", b"/.singularity.d/libs")
        words = [program, *_QUIETLY, "exec", *self._switches(request, environment), "--", image]
        return [*map(os.fsencode, words), *argv]

    def _switches(self, request: Request, environment: Environment) -> Iterator[str]:
        image, home = request.image, os.fsdecode(environment.get(b"HOME", b""))
        yield "--no-eval"
        if not os.getuid():  # or root would need every capability, which few pods have
            yield "--userns"
        if request.gpus:
            yield f"--{self._options['gpus']}"
        if image.mount_home is False:
            yield "--no-mount=home"
        elif home.startswith("/") and home != "/" and ":" not in home and os.access(home, os.X_OK):
            yield f"--home={home}"
        if image.workdir:
            yield f"--cwd={image.workdir}"
        yield from map(_mount, image.mounts)

    def own_processes(self, task: int) -> set[int]:
        """Apptainer would pass a signal on a second time, and an image's FUSE daemon would die of it."""
        if not procfs.peek(f"/proc/{task}/cmdline").startswith(_PARENT):
            return set()
        children = {process.pid for process in procfs.walk([task]) if process.parent == task}
        daemons = {pid for pid in children if procfs.peek(f"/proc/{pid}/comm").startswith(_FILE_SYSTEMS)}
        return {task, *daemons} if children - daemons else set()


def _find(name: str, *folders: str) -> str:
    for folder in (*folders, *_SYSTEM_PATH.split(":")):
        path = os.path.join(folder, name)
        if os.path.isabs(path) and os.path.isfile(path):
            return os.path.realpath(path)  # Apptainer's helpers lie beside it, and not beside a link
    raise FileNotFoundError(errno.ENOENT, f"{name} is not installed")


def _mount(mount: Mount) -> str:
    """Its value is a row of CSV."""
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}", *["ro"] * mount.read_only]
    return "--mount=" + ",".join('"{}"'.format(field.replace('"', '""')) for field in fields)


def _is_bare(image: str) -> bool:
    """Not made by Apptainer, and so without its script that adds the GPU driver's libraries."""
    if os.path.isdir(image):
        return not os.path.isdir(f"{image}/.singularity.d")
    with open(image, "rb") as file:
        return file.read(4) == _SQUASHFS


def _can_mount_files() -> bool:
    try:
        os.close(os.open(_FUSE, os.O_RDWR))
    except OSError:
        return False
    return True


def _unpacking(program: str, image: str, folder: str) -> list[str]:
    """Apptainer's own unpacking mounts a new /proc, which an unprivileged pod may not."""
    with open(image, "rb") as file:
        offset = next((at for at in _SIF_OFFSETS if os.pread(file.fileno(), 4, at) == _SQUASHFS), None)
    if offset is None:
        raise OSError(errno.EINVAL, "it is neither a SIF file nor a squashfs file")
    beside = os.path.dirname(program)
    tool = _find("unsquashfs", f"{beside}/../libexec/apptainer/bin", beside)
    return [tool, "-q", "-n", "-f", "-no-xattrs", "-o", str(offset), "-d", folder, image]


def _runnable(program: str, request: Request, environment: Environment) -> str:
    source, unpack = request.image.source or "", not _can_mount_files()
    if source.startswith("/"):
        found = os.stat(source)
        if os.path.isdir(source) or not unpack:
            return source
        identity = f"{source} {found.st_mtime_ns}".encode()
    else:
        identity = source.encode()
    built = f"{request.scratch}/.image-{zlib.crc32(identity):08x}{zlib.adler32(identity):08x}"
    with open(f"{built}.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(built):
            draft = f"{built}.{os.getpid()}"
            if source.startswith("/"):
                argv, good = _unpacking(program, source, draft), {0, 2}  # 2: it left out device files
            else:
                form = ["--sandbox", "--fix-perms"] if unpack else []
                argv, good = [program, *_QUIETLY, "build", *form, "--", draft, source], {0}
            streams = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
            status = os.waitpid(os.posix_spawn(argv[0], argv, environment, file_actions=streams), 0)[1]
            if os.waitstatus_to_exitcode(status) not in good:
                raise OSError(errno.EIO, "it could not be fetched or unpacked")
            os.rename(draft, built)
    return built
