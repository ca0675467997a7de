"""The ballast process, whose stdin is a listening socket.

"leave DEPTH BYTES..." undoes all but the first DEPTH requests, and then fills each GPU until that
much is free. "check 0 BYTES..." says whether the machine could.
"""

import ctypes
import signal
import socket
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
    while free_now() < idle_free[ordinal] - 16 * PAGE and time.monotonic() < deadline:
        time.sleep(0.01)


def could_leave(wanted):
    if len(idle_free) < len(wanted):
        return f"needs {len(wanted)} GPUs; this machine has {len(idle_free)}"
    short = [ordinal for ordinal, room in enumerate(wanted) if idle_free[ordinal] < room]
    return f"needs {wanted[short[0]] >> 20} MiB free on GPU {short[0]}" if short else "ready"


def leave(wanted, blocks):
    for ordinal, room in enumerate(wanted):
        bind(ordinal)
        if len(held) == 1:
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


# PR_SET_PDEATHSIG, so that a run which is killed leaves the GPUs empty.
ctypes.CDLL(None).prctl(1, signal.SIGKILL)
check(cuda.cuInit(0))
check(cuda.cuDeviceGetCount(byref(count := ctypes.c_int())))
for index in range(count.value):
    bind(index)
    idle_free[index] = free_now()
held = []
listener = socket.socket(fileno=0)
while True:
    with listener.accept()[0] as connection:
        request, depth, *sizes = connection.recv(1024).decode().split()
        sizes, answer = [int(size) for size in sizes], "ready"
        while request == "leave" and len(held) > int(depth):
            release(held.pop())
        if request == "check":
            answer = could_leave(sizes)
        elif sizes:
            held.append([])
            answer = leave(sizes, held[-1])
        connection.sendall(answer.encode())
