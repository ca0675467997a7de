"""Makes real GPUs look like a SPEC, by holding all but the memory that it leaves free."""

import contextlib
import ctypes
import os
import re
import subprocess
import sys

UNITS = {"MiB": 1 << 20, "GiB": 1 << 30}
SIZE = r"([\d.]+)(MiB|GiB)"


def free_bytes(spec):
    """What each GPU of a SPEC has free, or None if real GPUs can't be made to match it."""
    cards, *terms = spec.split(",")
    count, amount, unit = re.fullmatch(rf"(?:(\d+)x)?{SIZE}", cards).groups()
    free = [int(float(amount) * UNITS[unit])] * int(count or 1)
    for term in terms:
        busy = re.fullmatch(rf"busy(\d+)={SIZE}", term)
        if not busy:
            return None
        free[int(busy[1])] -= int(float(busy[2]) * UNITS[busy[3]])
    return free


@contextlib.contextmanager
def leaving(spec, env, skip):
    free = free_bytes(spec)
    if free is None:
        skip(f"only the simulated GPU can be {spec}")
    # Tests number GPUs as nvidia-smi does, and set the variables themselves.
    command = [sys.executable, __file__, *map(str, free)]
    env = env | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as holder:
        answer = holder.stdout.readline().strip()
        if answer.startswith("skip: "):
            skip(answer.removeprefix("skip: "))
        assert answer == "ready"
        yield


def hold(wanted):
    cuda = ctypes.CDLL("libcuda.so.1")
    count = ctypes.c_int()
    assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
    if count.value < len(wanted):
        return f"skip: needs {len(wanted)} GPUs, and there are {count.value}"
    for ordinal, leave in enumerate(wanted):
        context, address = ctypes.c_void_p(), ctypes.c_uint64()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
        assert cuda.cuCtxSetCurrent(context) == 0
        assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        if free.value < leave:
            return f"skip: needs {leave >> 20} MiB free on GPU {ordinal}"
        # Plain device memory: managed memory would be paged out, and oversubscribe the card.
        size = (free.value - leave) >> 21 << 21
        assert size == 0 or cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    return "ready"


if __name__ == "__main__":
    print(hold([int(word) for word in sys.argv[1:]]), flush=True)
    sys.stdin.read()
    os._exit(0)
