"""Makes the runtime calls that it is given by name. After each it prints
"step NAME RESULT ACTIVE", where ACTIVE says whether GPU 0 has its primary context."""

import ctypes
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from driver import MiB, cuda

runtime = ctypes.CDLL("libcudart.so.13")
data = c_void_p()


def allocate_through(lookup, *version):
    function = c_void_p()
    result = lookup(b"cuMemAlloc", byref(function), *version, c_uint64(0), None)
    allocate = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t)(function.value or 0)
    return result or allocate(byref(data), 3 * MiB)  # through the entry point


STEPS = {
    "cudaSetDevice": lambda call: call(0),
    "cudaInitDevice": lambda call: call(0, 0, 0),
    "cudaGetDeviceCount": lambda call: call(byref(c_int())),
    "cudaMalloc": lambda call: call(byref(data), c_size_t(8 * MiB)),
    "cudaFree": lambda call: call(data),
    "cudaDeviceReset": lambda call: call(),
    "cudaGetDriverEntryPoint": allocate_through,
    "cudaGetDriverEntryPointByVersion": lambda call: allocate_through(call, 12000),
}

for name in sys.argv[1:]:
    result = STEPS[name](getattr(runtime, name))
    active = c_int()
    # An export, which the tracer leaves alone.
    cuda.cuDevicePrimaryCtxGetState(0, byref(c_int()), byref(active))
    print("step", name, result, active.value, flush=True)
