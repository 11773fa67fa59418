"""HDF5 objects, reached without following anything out of their file.

This uses h5py's low-level interface: the other costs more for each table than reading it does.
"""

import fcntl
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5l, h5o, h5p, h5s, h5t
from numpy.typing import NDArray

from batchyard.hdf5.folder import ProfileError

Group = Any
Rows = NDArray[np.void]
HDF5_ERRORS = (OSError, KeyError, ValueError, RuntimeError, TypeError)
"""What h5py may raise over a damaged file."""

_BLOCK_BYTES = 1 << 18
_MAX_ROW_BYTES = 1 << 16
_MAX_EXPANSION = 2000
_CHUNK_ROWS = 8192
_CACHE_BYTES = 2 << 20
_row_types: list[tuple[Any, np.dtype[np.void]]] = []


def _access() -> Any:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fapl_stdio()  # buffered, or each of Slurm's tiny chunks costs a system call
    access.set_fclose_degree(h5f.CLOSE_STRONG)
    access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_V110)
    # The cache of metadata takes many times its nominal size, and by default grows to 32 MB.
    cache = access.get_mdc_config()
    cache.set_initial_size, cache.initial_size, cache.min_size, cache.max_size = True, *[_CACHE_BYTES] * 3
    access.set_mdc_config(cache)
    return access


_ACCESS = _access()


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Names the file in whatever reading it raises."""
    try:
        yield
    except BlockingIOError:
        raise ProfileError(f"{path}: unfinished: its step is still running") from None
    except HDF5_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            raise ProfileError(f"{path}: {os.strerror(error.errno)}") from None
        raise ProfileError(f"{path}: damaged: {error.args[-1] if error.args else repr(error)}") from None


def open_regular(path: str) -> BinaryIO:
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise ValueError("it is not a regular file")
    return file


def require_unlocked(file: BinaryIO) -> None:
    """Raises BlockingIOError, where the file system has locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        pass


@contextmanager
def opened(path: str) -> Iterator[Group]:
    with blaming(path), open_regular(path) as probe:
        require_unlocked(probe)
        file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _ACCESS)
    try:
        yield h5g.open(file, b"/")
    finally:
        file.close()


@contextmanager
def created(path: str) -> Iterator[Group]:
    file = h5f.create(os.fsencode(path), h5f.ACC_TRUNC, fapl=_ACCESS)
    try:
        yield h5g.open(file, b"/")
        h5f.flush(file)
    finally:
        file.close()


def names(group: Group) -> list[str]:
    """In text order."""
    found: list[bytes] = []
    if is_group(group):
        group.links.iterate(found.append)
    return [os.fsdecode(name) for name in found]


def is_group(found: Any) -> bool:
    return isinstance(found, h5g.GroupID)


def child(group: Group, *path: str) -> Any:
    """A group or a dataset, or None."""
    for name in map(os.fsencode, path):
        if not (is_group(group) and group.links.exists(name)):
            return None
        _require_hard(name, group.links.get_info(name).type)
        group = h5o.open(group, name)
    return group


def _require_hard(name: bytes, kind: int) -> None:
    if kind != h5l.TYPE_HARD:
        raise ValueError(f"{os.fsdecode(name)} is a link, and links are not followed")


def subgroup(group: Group, *path: str) -> Group:
    """Made where it is missing."""
    for name in map(os.fsencode, path):
        group = h5g.open(group, name) if group.links.exists(name) else h5g.create(group, name)
    return group


def copy(source: Any, parent: Group, name: str) -> None:
    h5o.copy(source, b".", parent, os.fsencode(name))


def attribute(owner: Any, name: str) -> Any:
    """A number, a text, or None."""
    if not h5a.exists(owner, name.encode()):
        return None
    found = h5a.open(owner, name.encode())
    if found.shape not in ((), (1,)):
        raise ValueError(f"the attribute {name} is not one value")
    value = np.empty(found.shape, found.dtype)
    found.read(value)
    item = value.item()
    return item.decode(errors="replace") if isinstance(item, bytes) else item


def set_attributes(owner: Any, values: dict[str, int | str]) -> None:
    """As Slurm writes them: a text is declared NUL-terminated, but has no room for the NUL."""
    for name, value in values.items():
        if isinstance(value, str):
            data, kind = np.array([value.encode()]), h5t.C_S1.copy()
            kind.set_size(data.itemsize)
        else:
            data, kind = np.array([value], "<i4"), h5t.STD_I32LE
        h5a.create(owner, name.encode(), kind, h5s.create_simple((1,))).write(data, mtype=kind)


class Dataset:
    """A one-dimensional table whose rows are all in its own file. Raises ValueError."""

    def __init__(self, dataset: Any) -> None:
        if not isinstance(dataset, h5d.DatasetID):
            raise ValueError("a table is missing")
        creation = dataset.get_create_plist()
        if creation.get_external_count() or creation.get_layout() == h5d.VIRTUAL:
            raise ValueError("a table keeps its rows in another file, which is not followed")
        self._dataset = dataset
        self._type, self.dtype = _row_type(dataset.get_type())
        shape = dataset.shape
        if shape is None or len(shape) > 1:
            raise ValueError("a table does not have one dimension")
        self._length: int = shape[0] if shape else 1
        size = self._length * self.dtype.itemsize
        if size > _BLOCK_BYTES * 256 and size > _MAX_EXPANSION * dataset.get_storage_size():
            raise ValueError("a table claims rows that it does not hold")

    def __len__(self) -> int:
        return self._length

    def read(self, start: int, stop: int) -> Rows:
        rows = np.empty(max(0, min(stop, self._length) - start), self.dtype)
        if len(rows) == self._length:
            self._dataset.read(h5s.ALL, h5s.ALL, rows, self._type)
        elif len(rows):
            space = self._dataset.get_space()
            space.select_hyperslab((start,), rows.shape)
            self._dataset.read(h5s.create_simple(rows.shape), space, rows, self._type)
        return rows

    def blocks(self) -> Iterator[Rows]:
        step = _BLOCK_BYTES // self.dtype.itemsize
        for start in range(0, self._length, step):
            yield self.read(start, start + step)


def _row_type(stored: Any) -> tuple[Any, np.dtype[np.void]]:
    """The type to read rows as. Remembered, since working it out takes as long as reading a table."""
    for known, dtype in _row_types:
        if known.equal(stored):
            return known, dtype
    dtype = stored.dtype
    fields = [dtype[name].kind for name in dtype.names or ()]
    if not fields or set(fields) - set("uifS") or stored.get_size() != dtype.itemsize:
        raise ValueError("a table has columns that are neither numbers nor short texts")
    if dtype.itemsize > _MAX_ROW_BYTES:
        raise ValueError("a table has too many columns")
    _row_types[:] = [(stored.copy(), dtype), *_row_types[:15]]
    return _row_types[0]


class GrowingTable:
    """Large chunks, each with a checksum. `rows` is about how many it will get."""

    def __init__(self, group: Group, name: str, dtype: np.dtype[np.void], rows: int) -> None:
        creation = h5p.create(h5p.DATASET_CREATE)
        chunks = max(1, -(-rows // _CHUNK_ROWS))
        creation.set_chunk((max(1, -(-rows // chunks)),))
        creation.set_fletcher32()
        creation.set_obj_track_times(False)
        space = h5s.create_simple((0,), (h5s.UNLIMITED,))
        h5d.create(group, name.encode(), h5t.py_create(dtype), space, creation)
        self._group, self._name = group, name.encode()

    def append(self, rows: Rows) -> None:
        dataset = h5d.open(self._group, self._name)  # not kept, since each open one holds a cache
        (length,) = dataset.shape
        dataset.set_extent((length + len(rows),))
        space = dataset.get_space()
        space.select_hyperslab((length,), rows.shape)
        dataset.write(h5s.create_simple(rows.shape), space, rows)


def datasets(group: Group) -> Iterator[tuple[bytes, Dataset]]:
    """Every table beneath a group, by path. Raises ValueError if anything there is a link."""
    links: list[tuple[bytes, int]] = []
    group.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    for name, kind in links:
        _require_hard(name, kind)
        if not is_group(found := h5o.open(group, name)):
            yield name, Dataset(found)


def checksum(blocks: Iterator[Rows], start: int = 0) -> int:
    for block in blocks:
        start = zlib.crc32(block.view(np.uint8).data, start)
    return start
