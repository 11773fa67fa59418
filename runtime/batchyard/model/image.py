"""A user's container image, and what it should see of the node."""

import posixpath
import re
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from batchyard.model.record import Record, Text

MAX_MOUNTS = 256
REGISTRIES = ("docker://", "oras://", "library://")
ARCHIVES = ("docker-archive:", "oci-archive:", "oci:")
COMMANDS_FOLDER = ".for-images"
"""In the commands' folder: the same commands, as they are run in an image."""
HOST_LIST = ".needs"
HOST_FILES = "/.batchyard"
"""The file beside them that lists what they need of the node, and where an image sees that."""
_FILE_ENDINGS = (".sif", ".sqsh", ".squashfs")
_REFERENCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@+-]*")
_MOUNT_FLAGS = {"ro", "rw", "bind", "rbind"}


class Mount(Record, frozen=True):
    source: Text
    target: Text
    read_only: bool = False


class Image(Record, frozen=True):
    source: Text | None = None
    """An absolute path, or begins with one of REGISTRIES or ARCHIVES. For a step, None is its job's
    image and "" is none."""
    mounts: Annotated[tuple[Mount, ...], Meta(max_length=MAX_MOUNTS)] = ()
    workdir: Text = ""
    mount_home: bool | None = None
    variables: Annotated[tuple[Text, ...], Meta(max_length=MAX_MOUNTS)] = ()
    """Those whose value outside replaces the image's own."""

    def check(self) -> None:
        """Raises ValueError."""
        paths = [self.workdir or "/", *(path for m in self.mounts for path in (m.source, m.target))]
        if self.source and not self.source.startswith(("/", *REGISTRIES, *ARCHIVES)):
            raise ValueError(f"the image {self.source!r} is neither an absolute path nor in a registry")
        for path in paths:
            if not path.startswith("/"):
                raise ValueError(f"{path!r} is not an absolute path")
        for text in (self.source or "", *paths, *self.variables):
            if not text.isprintable():
                raise ValueError(f"{text!r} holds a control character")


def effective(of_job: Image | None, of_step: Image | None) -> Image | None:
    """A step runs in its job's image, with its own additions, unless it names another or none."""
    image = of_step or of_job
    if of_job and of_step and of_step.source is None:
        image = replace(
            of_job,
            mounts=of_job.mounts + of_step.mounts,
            workdir=of_step.workdir or of_job.workdir,
            mount_home=of_job.mount_home if of_step.mount_home is None else of_step.mount_home,
            variables=of_job.variables + of_step.variables,
        )
    return image if image and image.source else None


def read_source(text: str, folder: str) -> str:
    """Pyxis's `[REGISTRY#]IMAGE[:TAG]` or path, or Apptainer's spelling. Raises ValueError."""
    if not text or text.lower() == "none":
        return ""
    for scheme in ARCHIVES:
        if text.startswith(scheme):
            return scheme + _absolute(text.removeprefix(scheme), folder)
    if "://" not in text and (text.startswith(("/", ".")) or text.endswith((*_FILE_ENDINGS, "/"))):
        return _absolute(text, folder)
    scheme = next((each for each in REGISTRIES if text.startswith(each)), REGISTRIES[0])
    reference = text.removeprefix(scheme)
    if "://" in reference:
        raise ValueError(f"the kinds of address are {', '.join(REGISTRIES + ARCHIVES)}")
    if "@" in reference.rpartition("#")[0]:
        raise ValueError("give no user name here: log in with `apptainer registry login`")
    reference = reference.replace("#", "/", 1)
    if not _REFERENCE.fullmatch(reference):
        raise ValueError("it is not an image's name, and a path begins with / or ./")
    return scheme + reference


def read_mounts(text: str, folder: str) -> tuple[Mount, ...]:
    """`SOURCE[:TARGET[:FLAG+FLAG]],...`. Raises ValueError."""
    mounts = []
    for item in filter(None, map(str.strip, text.split(","))):
        source, _, rest = item.partition(":")
        target, _, flags = rest.partition(":")
        if target in ("ro", "rw") and not flags:
            target, flags = "", target
        if not source.startswith(("/", ".")):
            raise ValueError(f"the source of {item!r} must begin with / or ./")
        if unknown := set(filter(None, flags.split("+"))) - _MOUNT_FLAGS:
            raise ValueError(f"{min(unknown)!r} is not a flag: they are {', '.join(sorted(_MOUNT_FLAGS))}")
        source = _absolute(source, folder)
        mounts.append(Mount(source, target or source, "ro" in flags.split("+")))
    if len(mounts) > MAX_MOUNTS:
        raise ValueError(f"there may be at most {MAX_MOUNTS} mounts")
    return tuple(mounts)


def _absolute(path: str, folder: str) -> str:
    """`..` stays, since what comes before it may be a link."""
    parts = posixpath.join(folder, path).split("/")
    return "/" + "/".join(part for part in parts if part not in ("", "."))
