"""The ballast process. "leave BYTES..." fills each GPU up to that; "release" undoes the latest."""

import ctypes
import sys
import time
from ctypes import byref

PAGE = 2 << 20
# A large block takes some more for its page tables, so the last of it is measured again.
MARGIN = 256 << 20

cuda = ctypes.CDLL("libcuda.so.1")
contexts = {}
idle_free = {}


def check(result):
    if result != 0:
        raise RuntimeError(f"CUDA error {result}")


def bind(ordinal):
    if ordinal not in contexts:
        contexts[ordinal] = ctypes.c_void_p()
        check(cuda.cuDevicePrimaryCtxRetain(byref(contexts[ordinal]), ordinal))
    check(cuda.cuCtxSetCurrent(contexts[ordinal]))


def free_now():
    free = ctypes.c_size_t()
    check(cuda.cuMemGetInfo_v2(byref(free), byref(ctypes.c_size_t())))
    return free.value


def await_idle(ordinal):
    """The last case's memory may come back late, and would then be extra room for this one."""
    deadline = time.monotonic() + 3
    while free_now() < idle_free.get(ordinal, 0) - 16 * PAGE and time.monotonic() < deadline:
        time.sleep(0.05)
    idle_free[ordinal] = free_now()


def leave(wanted, blocks):
    count = ctypes.c_int()
    check(cuda.cuDeviceGetCount(byref(count)))
    if count.value < len(wanted):
        return f"needs {len(wanted)} GPUs; this machine has {count.value}"
    for ordinal, room in enumerate(wanted):
        bind(ordinal)
        await_idle(ordinal)
        if free_now() < room:
            return f"needs {room >> 20} MiB free on GPU {ordinal}"
        for margin in [MARGIN, 0]:
            size = (free_now() - room - margin) // PAGE * PAGE
            if size > 0:
                # Managed memory would be paged out, and oversubscribe the card.
                address = ctypes.c_uint64()
                check(cuda.cuMemAlloc_v2(byref(address), ctypes.c_size_t(size)))
                blocks.append((ordinal, address))
    return "ready"


def release(blocks):
    for ordinal, address in blocks:
        bind(ordinal)
        check(cuda.cuMemFree_v2(address))
    return "ready"


check(cuda.cuInit(0))
held = []
for line in sys.stdin:
    request, *sizes = line.split()
    if request == "leave":
        held.append([])
        print(leave([int(size) for size in sizes], held[-1]), flush=True)
    else:
        print(release(held.pop() if held else []), flush=True)
