"""GPUs, through NVIDIA's management library."""

import ctypes
from ctypes import byref, c_uint, c_ulonglong, c_void_p

LIBRARY = "libnvidia-ml.so.1"


def _open() -> tuple[ctypes.CDLL | None, dict[int, c_void_p]]:
    """The library, and each GPU's handle by the minor number of its device file.

    NVML's own order is that of the PCI bus. Where there is no library or driver, there are no GPUs.
    """
    try:
        nvml = ctypes.CDLL(LIBRARY)
    except OSError:
        return None, {}
    count, minor, handles = c_uint(), c_uint(), {}
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(byref(count)):
        return None, {}
    for index in range(count.value):
        handle = c_void_p()
        if nvml.nvmlDeviceGetHandleByIndex_v2(c_uint(index), byref(handle)):
            continue
        if not nvml.nvmlDeviceGetMinorNumber(handle, byref(minor)):
            handles[minor.value] = handle
    return nvml, handles


def models() -> dict[int, str]:
    """Each GPU's product name, by minor number."""
    (nvml, handles), name, found = _open(), ctypes.create_string_buffer(96), {}
    for minor, handle in handles.items():
        if nvml and not nvml.nvmlDeviceGetName(handle, name, c_uint(len(name))):
            found[minor] = name.value.decode(errors="replace")
    return found


class Gpus:
    """`wanted` gives the node's number for each GPU by the minor number of its device file."""

    def __init__(self, wanted: dict[int, int]) -> None:
        self._nvml, handles = _open()
        self._handles = {wanted[minor]: handle for minor, handle in handles.items() if minor in wanted}

    def read(self) -> dict[int, list[float]]:
        """Percent busy, bytes in use and watts. What a GPU does not report is 0."""
        readings = {}
        for number, handle in self._handles.items():
            assert self._nvml
            rates, memory, milliwatts = (c_uint * 2)(), (c_ulonglong * 3)(), c_uint()
            self._nvml.nvmlDeviceGetUtilizationRates(handle, rates)
            self._nvml.nvmlDeviceGetMemoryInfo(handle, memory)
            self._nvml.nvmlDeviceGetPowerUsage(handle, byref(milliwatts))
            (busy, _), (_, _, used) = rates, memory
            readings[number] = [busy, used, milliwatts.value / 1000]
        return readings
