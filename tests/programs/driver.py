"""The CUDA driver through ctypes, for tests that need neither PyTorch nor a particular Python."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
MiB = 1 << 20
GiB = 1 << 30


def check(result):
    if result != 0:
        raise RuntimeError(f"CUDA error {result}")


def use(ordinal=0):
    """Starts CUDA, and binds a GPU's primary context."""
    context = c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(byref(context), ordinal))
    check(cuda.cuCtxSetCurrent(context))
    return context


def arguments(size):
    """For cuMemAlloc_v2, so that a test's own line can be the one that calls it."""
    return byref(c_uint64()), c_size_t(size)


def free(arguments):
    check(cuda.cuMemFree_v2(arguments[0]._obj))


alloc = cuda.cuMemAlloc_v2


class Properties(ctypes.Structure):
    """CUmemAllocationProp."""

    _fields_ = [
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location_id", c_int),
        ("rest", c_uint64 * 2),
    ]


def physical(size, ordinal=0):
    """Arguments for cuMemCreate."""
    return byref(c_uint64()), c_size_t(size), byref(Properties(1, 0, 1, ordinal)), c_uint64(0)


def reserve(size):
    address = c_uint64()
    zero = c_uint64(0)
    check(cuda.cuMemAddressReserve(byref(address), c_size_t(size), zero, zero, zero))
    return address.value


def map_at(address, piece):
    zero = c_uint64(0)
    check(cuda.cuMemMap(c_uint64(address), piece[1], zero, piece[0]._obj, zero))


def unmap(address, size):
    check(cuda.cuMemUnmap(c_uint64(address), c_size_t(size)))


def release(piece):
    check(cuda.cuMemRelease(piece[0]._obj))
