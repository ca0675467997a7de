"""Makes each query during a global-mode capture, and prints its result and the capture's."""

import json
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from driver import MiB, alloc, arguments, check, cuda, use

GLOBAL, RELAXED = 0, 2
NON_BLOCKING = 1
POOL_RESERVED, GRAPH_RESERVED = 5, 2

context = use()
pool = c_void_p()
check(cuda.cuDeviceGetDefaultMemPool(byref(pool), 0))
QUERIES = {
    "cuMemGetInfo_v2": (byref(c_size_t()), byref(c_size_t())),
    "cuDeviceGetMemPool": (byref(c_void_p()), 0),
    "cuMemPoolGetAttribute": (pool, POOL_RESERVED, byref(c_uint64())),
    "cuDeviceGetGraphMemAttribute": (0, GRAPH_RESERVED, byref(c_uint64())),
    "cuCtxGetCurrent": (byref(c_void_p()),),
    "cuCtxGetDevice": (byref(c_int()),),
    "cuDevicePrimaryCtxGetState": (0, byref(c_int()), byref(c_int())),
    # No query: it shows that a capture does notice an unsafe call.
    alloc.__name__: arguments(4 * MiB),
}


def ask(name, mode):
    check(cuda.cuCtxSetCurrent(context))
    mode = c_int(mode)
    check(cuda.cuThreadExchangeStreamCaptureMode(byref(mode)))
    result = getattr(cuda, name)(*QUERIES[name])
    check(cuda.cuThreadExchangeStreamCaptureMode(byref(mode)))
    return result


def ask_on_another_thread(name, mode):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(ask, name, mode).result()


def during_capture(how, name, mode):
    stream = c_void_p()
    check(cuda.cuStreamCreate(byref(stream), NON_BLOCKING))
    check(cuda.cuStreamBeginCapture_v2(stream, GLOBAL))
    return how(name, mode), cuda.cuStreamEndCapture(stream, byref(c_void_p()))


answers = {}
for name in QUERIES:
    answers[name] = {
        f"{thread}, {word}": during_capture(how, name, mode)
        for thread, how in [("same thread", ask), ("other thread", ask_on_another_thread)]
        for word, mode in [("global", GLOBAL), ("relaxed", RELAXED)]
    }
print(json.dumps(answers))
