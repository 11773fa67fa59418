"""A starter's own process. It answers each order with the pid of a new child of its shepherd's."""

import _signal  # type: ignore[import-not-found]
import ctypes
import marshal
import os
import resource
import struct

from . import GREETING, MAX_ORDER_BYTES, as_complaint, change_user, execute, move_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from batchyard.plugins.container.entrance import Entrance

_CLONE3, _CLONE_PARENT = 435, 0x8000
_AS_SIBLING = struct.pack("Q56x", _CLONE_PARENT)


def serve(enter: "Callable[[Entrance], None]", channel: int, complaints: int) -> None:
    os.set_inheritable(channel, False)
    os.set_inheritable(complaints, False)
    for number in _signal.SIGINT, _signal.SIGPIPE, _signal.SIGXFSZ:
        _signal.signal(number, _signal.SIG_DFL)
    # With one thread and the lock held throughout, the child needs none of os.fork's repairs.
    syscall = ctypes.PyDLL(None).syscall
    clone = ctypes.c_long(_CLONE3), _AS_SIBLING, ctypes.c_size_t(len(_AS_SIBLING))
    os.write(channel, GREETING)
    while order := os.read(channel, MAX_ORDER_BYTES):
        entrance, user, place, limits, argv, environment = marshal.loads(order)
        if pid := syscall(*clone):
            os.write(channel, b"%d" % pid)
            continue
        try:
            enter(entrance)
            os.setpgid(0, 0)
            change_user(*user)
            move_in(*place, is_script=True)
            environment[b"SLURM_TASK_PID"] = b"%d" % os.getpid()
            for kind, both in limits:
                resource.setrlimit(kind, both)
            execute(argv, environment)
        except BaseException as error:
            os.pwrite(complaints, as_complaint(str(error) or repr(error)), 0)
        finally:
            os._exit(1)
