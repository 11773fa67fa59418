"""The calls of HPE's libcxi that manage services: a user's right to some VNIs on one Cassini NIC."""

import ctypes
import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, Structure, byref, c_bool, c_int, c_uint, c_uint8, c_uint16, c_void_p
from typing import NamedTuple

_MAX_DEVICES = 64
_MEMBER_UID = 1
_RESTRICTED_MEMBERS, _RESTRICTED_VNIS, _RESTRICTED_CLASSES, _ENABLED = 0x01, 0x02, 0x04, 0x10
_SYSTEM_SERVICE = 0x20
_DEFAULT_SERVICE = 1


class _Member(Structure):
    _fields_ = [("id", c_uint), ("type", c_int)]


class _Descriptor(Structure):
    """`struct cxi_svc_desc`"""

    _fields_ = [
        ("flags", c_uint8),
        ("vni_count", c_uint8),
        ("vnis", c_uint16 * 4),
        ("traffic_classes", c_bool * 5),
        ("members", _Member * 2),
        ("limits", c_uint16 * 16),
        ("id", c_uint),
    ]


class Service(NamedTuple):
    id: int
    uid: int
    vnis: tuple[int, ...]


def _check(result: int, doing: str) -> int:
    if result < 0:
        raise OSError(-result, f"libcxi cannot {doing}: {os.strerror(-result)}")
    return result


class Device:
    def __init__(self, library: ctypes.CDLL, handle: c_void_p, name: str) -> None:
        self._library = library
        self._handle = handle
        self.name = name

    def create_service(self, uid: int, vnis: Sequence[int], traffic_classes: int) -> int:
        """It draws on the NIC's shared queues and counters, and reserves none."""
        flags = _RESTRICTED_MEMBERS | _RESTRICTED_VNIS | _RESTRICTED_CLASSES | _ENABLED
        descriptor = _Descriptor(flags, len(vnis), tuple(vnis))
        descriptor.traffic_classes[:] = [bool(traffic_classes >> index & 1) for index in range(5)]
        descriptor.members[0] = _Member(uid, _MEMBER_UID)
        result = self._library.cxil_alloc_svc(self._handle, byref(descriptor), None)
        return _check(result, f"create a service on {self.name}")

    def destroy_service(self, service: int) -> None:
        """Fails with EBUSY while a process uses it."""
        result = self._library.cxil_destroy_svc(self._handle, c_uint(service))
        if result and any(other.id == service for other in self.services()):
            _check(result, f"destroy service {service} on {self.name}")

    def services(self) -> list[Service]:
        """Those that belong to one user."""
        count = POINTER(c_uint)()
        _check(self._library.cxil_get_svc_list(self._handle, byref(count)), f"list {self.name}'s services")
        try:
            first = ctypes.addressof(count.contents) + ctypes.sizeof(c_uint)
            return [
                Service(found.id, found.members[0].id, tuple(found.vnis[: found.vni_count]))
                for found in (_Descriptor * count[0]).from_address(first)
                if found.flags & (_RESTRICTED_MEMBERS | _SYSTEM_SERVICE) == _RESTRICTED_MEMBERS
                and found.members[0].type == _MEMBER_UID
                and found.id != _DEFAULT_SERVICE
            ]
        finally:
            self._library.cxil_free_svc_list(count)


@contextmanager
def devices(path: str) -> Iterator[list[Device]]:
    """Every NIC of this host. Raises OSError."""
    library = ctypes.CDLL(path)
    # Only the list's count is read, since the size of its entries differs between releases.
    count = POINTER(c_uint)()
    _check(library.cxil_get_device_list(byref(count)), "list the NICs")
    wanted = count[0]
    library.cxil_free_device_list(count)
    handles: dict[int, c_void_p] = {}
    try:
        for number in range(_MAX_DEVICES):
            handle = c_void_p()
            if len(handles) < wanted and library.cxil_open_device(c_uint(number), byref(handle)) == 0:
                handles[number] = handle
        if not wanted or len(handles) < wanted:
            raise OSError(errno.ENODEV, f"libcxi lists {wanted} NICs, and opened {len(handles)}")
        yield [Device(library, handle, f"cxi{number}") for number, handle in handles.items()]
    finally:
        for handle in handles.values():
            library.cxil_close_device(handle)
