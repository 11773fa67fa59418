"""Device rules for cgroup v2, which takes them only as a BPF program."""

import ctypes
import errno
import os
import struct
from contextlib import ExitStack

from batchyard.plugins.container.cgroup.tree import Device

BPF_SYSCALL = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361, "s390x": 351}
PROG_LOAD, PROG_ATTACH = 5, 8
PROG_TYPE_CGROUP_DEVICE = 15
ATTACH_CGROUP_DEVICE = 6
DEVICE_KINDS = {"b": 1, "c": 2}

LOAD_WORD, AND, MOVE, SKIP_UNLESS_EQUAL, EXIT = 0x61, 0x57, 0xB7, 0x55, 0x95
VERDICT, REQUEST, KIND, MAJOR, MINOR = range(5)  # registers


class Instruction(ctypes.Structure):
    _fields_ = (
        ("operation", ctypes.c_uint8),
        ("target", ctypes.c_uint8, 4),
        ("source", ctypes.c_uint8, 4),
        ("offset", ctypes.c_int16),
        ("constant", ctypes.c_int32),
    )


def _program(devices: list[Device]) -> list[Instruction]:
    program = [
        Instruction(LOAD_WORD, KIND, REQUEST, offset=0),
        Instruction(AND, KIND, constant=0xFFFF),  # the upper half is the kind of access
        Instruction(LOAD_WORD, MAJOR, REQUEST, offset=4),
        Instruction(LOAD_WORD, MINOR, REQUEST, offset=8),
    ]
    for kind, major, minor in devices:
        program += [
            Instruction(SKIP_UNLESS_EQUAL, KIND, offset=4, constant=DEVICE_KINDS[kind]),
            Instruction(SKIP_UNLESS_EQUAL, MAJOR, offset=3, constant=major),
            Instruction(SKIP_UNLESS_EQUAL, MINOR, offset=2, constant=minor),
            Instruction(MOVE, VERDICT, constant=0),
            Instruction(EXIT),
        ]
    return [*program, Instruction(MOVE, VERDICT, constant=1), Instruction(EXIT)]


def _bpf(command: int, attributes: bytes) -> int:
    number = BPF_SYSCALL.get(os.uname().machine)
    if number is None:
        raise OSError(errno.ENOSYS, f"bpf: no system call is known for {os.uname().machine}")
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    syscall.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_char_p, ctypes.c_long)
    while (result := int(syscall(number, command, attributes, len(attributes)))) < 0:
        if (code := ctypes.get_errno()) != errno.EAGAIN:  # which a signal causes during verification
            raise OSError(code, f"bpf: {os.strerror(code)}")
    return result


def deny(group: str, devices: list[Device]) -> None:
    """Replaces the group's program, which lives as long as the group does."""
    instructions = _program(devices)
    code = (Instruction * len(instructions))(*instructions)
    licence = ctypes.create_string_buffer(b"Apache-2.0")
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    with ExitStack() as stack:
        program = _bpf(PROG_LOAD, struct.pack("IIQQ", PROG_TYPE_CGROUP_DEVICE, len(code), *addresses))
        stack.callback(os.close, program)
        target = os.open(group, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, target)
        _bpf(PROG_ATTACH, struct.pack("IIII", target, program, ATTACH_CGROUP_DEVICE, 0))
