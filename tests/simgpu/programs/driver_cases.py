"""The driver's rules, through NVIDIA's cuda-bindings, as NVML shows them. Sizes are in MiB."""

import contextlib
import ctypes
import os
import random
import subprocess
import sys
import threading

import cases
import pynvml
from cuda.bindings import driver as cu

MIB = 1 << 20
by_name = ctypes.CDLL("libcuda.so.1")


def ok(result):
    status, *outputs = result
    assert status == 0, status
    return outputs[0] if len(outputs) == 1 else outputs


def status(result):
    return int(result[0])


def held():
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return sum(p.usedGpuMemory for p in processes if p.pid == os.getpid()) / MIB


@contextlib.contextmanager
def context():
    """Yields a function that gives what has been taken since the context was made."""
    made = ok(cu.cuCtxCreate(None, 0, 0))
    start = held()
    try:
        yield lambda: held() - start
    finally:
        ok(cu.cuCtxDestroy(made))


def physical(mib, location=cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE):
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = location
    properties.requestedHandleTypes = 1
    return cu.cuMemCreate(mib * MIB, properties, 0)


def rounding():
    with context() as taken:
        steps = []
        for size in (MIB + 1, 5 * MIB, 100, 1000, MIB, MIB):
            ok(cu.cuMemAlloc(size))
            steps.append(taken())
        _, pitch = ok(cu.cuMemAllocPitch(1000, 4096, 4))
        return [steps, pitch, taken(), status(cu.cuMemAlloc(0)), status(cu.cuMemAlloc(2**64 - 1))]


def small_allocations():
    """Random small sizes never overlap, and all their blocks go back."""
    generator = random.Random(1)
    live = {}
    with context() as taken:
        for _ in range(3000):
            if live and generator.random() < 0.45:
                address = generator.choice(list(live))
                ok(cu.cuMemFree(address))
                del live[address]
            else:
                size = generator.randint(1, 1 << generator.randint(1, 20))
                live[int(ok(cu.cuMemAlloc(size)))] = size
        starts = sorted(live)
        disjoint = all(a + live[a] <= b for a, b in zip(starts, starts[1:]))
        for address in starts:
            ok(cu.cuMemFree(address))
        return [disjoint, taken(), status(cu.cuMemFree(starts[0]))]


def contents():
    """Random copies and fills agree with a bytearray."""
    generator = random.Random(2)
    model = bytearray(300_000)
    with context():
        base = int(ok(cu.cuMemAlloc(len(model))))
        ok(cu.cuMemsetD8(base, 0, len(model)))
        for _ in range(300):
            size = generator.randint(1, 100_000)
            to, source = (generator.randint(0, len(model) - size) for _ in range(2))
            action = generator.choice(["write", "fill", "copy"])
            if action == "write":
                model[to : to + size] = data = generator.randbytes(size)
                ok(cu.cuMemcpyHtoD(base + to, data, size))
            elif action == "fill":
                model[to : to + size] = bytes([size % 256]) * size
                ok(cu.cuMemsetD8(base + to, size % 256, size))
            else:
                model[to : to + size] = model[source : source + size]
                ok(cu.cuMemcpyDtoD(base + to, base + source, size))
        read = bytearray(len(model))
        ok(cu.cuMemcpyDtoH(read, base, len(read)))
        return [read == model, status(cu.cuMemcpyDtoH(read, base + 1, len(read)))]


def host_memory():
    with context() as taken:
        managed = ok(cu.cuMemAllocManaged(8192 * MIB, 1))
        pinned = ok(cu.cuMemHostAlloc(64 * MIB, 0))
        ctypes.memset(pinned, 7, 4)
        ok(cu.cuMemcpy(managed, pinned, 4))
        seen = list(ctypes.string_at(int(managed), 4))
        return [taken(), seen, status(cu.cuMemFree(pinned)), status(cu.cuMemFreeHost(pinned))]


def context_abis():
    steps = []
    for name, middle in (("", ()), ("_v2", ()), ("_v3", (None, 0)), ("_v4", (None,))):
        made = ctypes.c_void_p()
        assert getattr(by_name, "cuCtxCreate" + name)(ctypes.byref(made), *middle, 0, 0) == 0
        steps.append([held(), int(ok(cu.cuCtxGetCurrent())) == made.value])
        assert by_name.cuCtxDestroy(made) == 0
    return [steps, held()]


def primary_context():
    first, second = (int(ok(cu.cuDevicePrimaryCtxRetain(0))) for _ in range(2))
    steps = {"same": first == second, "bound": int(ok(cu.cuCtxGetCurrent())), "retained": held()}
    ok(cu.cuCtxSetCurrent(first))
    ok(cu.cuMemAlloc(10 * MIB))
    ok(cu.cuDevicePrimaryCtxReset(0))
    steps["reset"] = [held(), status(cu.cuMemAlloc(1))]
    ok(cu.cuDevicePrimaryCtxRetain(0))
    steps["released"] = []
    for _ in range(3):
        ok(cu.cuDevicePrimaryCtxRelease(0))
        steps["released"].append(held())
    ok(cu.cuCtxSetCurrent(0))
    return steps


def green_context():
    resource = ok(cu.cuDeviceGetDevResource(0, cu.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM))
    green = ok(cu.cuGreenCtxCreate(ok(cu.cuDevResourceGenerateDesc([resource], 1)), 0, 1))
    ok(cu.cuCtxPushCurrent(ok(cu.cuCtxFromGreenCtx(green))))
    ok(cu.cuMemAlloc(10 * MIB))
    ok(cu.cuCtxPopCurrent())
    before = held()
    ok(cu.cuGreenCtxDestroy(green))
    return [before, held()]


def what_outlives_a_context():
    shape = cu.CUDA_ARRAY_DESCRIPTOR()
    shape.Width = shape.Height = 1024
    shape.Format = cu.CUarray_format.CU_AD_FORMAT_FLOAT
    shape.NumChannels = 4
    with context() as taken:
        ok(cu.cuMemAlloc(10 * MIB))
        ok(cu.cuArrayCreate(shape))
        ok(cu.cuModuleLoadData(b"code"))
        handle = ok(physical(4))
        pooled = ok(cu.cuMemAllocAsync(32 * MIB, 0))
        before = taken()
    after = held()
    ok(cu.cuMemRelease(handle))
    with context():
        ok(cu.cuMemFree(pooled))
        ok(cu.cuCtxSynchronize())
    return [before, after, held()]


def full_gpu():
    with context():
        free, _ = ok(cu.cuMemGetInfo())
        ok(cu.cuMemAlloc(free))
        attempts = [cu.cuMemAlloc(1), cu.cuModuleLoadData(b"code"), cu.cuCtxCreate(None, 0, 0)]
        attempts += [cu.cuDevicePrimaryCtxRetain(0), physical(2), cu.cuMemAllocAsync(1, 0)]
        cublas = ctypes.CDLL(None).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
        return [[status(attempt) for attempt in attempts], cublas]


def virtual_memory():
    base = int(ok(cu.cuMemAddressReserve(65536 * MIB, 0, 0, 0)))
    on_host = ok(physical(2, cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST_NUMA))
    steps = {"reserved": held()}
    ok(cu.cuMemRelease(on_host))
    handles = [ok(physical(4)) for _ in range(3)]
    for i, handle in enumerate(handles):
        ok(cu.cuMemMap(base + i * 4 * MIB, 4 * MIB, 0, handle, 0))
        ok(cu.cuMemRelease(handle))
    steps["mapped"] = held()
    retained = ok(cu.cuMemRetainAllocationHandle(base + 5 * MIB))
    steps["same_handle"] = int(retained) == int(handles[1])
    steps["partial_unmap"] = status(cu.cuMemUnmap(base, 2 * MIB))
    ok(cu.cuMemUnmap(base, 12 * MIB))
    steps["unmapped"] = held()
    ok(cu.cuMemRelease(retained))
    ok(cu.cuMemAddressFree(base, 65536 * MIB))
    return {**steps, "released": held()}


def pool():
    with context() as taken:
        default = ok(cu.cuDeviceGetDefaultMemPool(0))
        steps = []
        for threshold in (0, 64 * MIB):
            name = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            ok(cu.cuMemPoolSetAttribute(default, name, cu.cuuint64_t(threshold)))
            ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocAsync(128 * MIB, 0)), 0))
            steps.append(taken())
            ok(cu.cuStreamSynchronize(0))
            steps.append(taken())
        ok(cu.cuMemPoolTrimTo(default, 0))
        return [*steps, taken()]


def graph_memory():
    with context() as taken:
        stream = ok(cu.cuStreamCreate(0))
        ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode(0)))
        ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocAsync(64 * MIB, stream)), stream))
        executable = ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(stream)), 0))
        steps = [taken()]
        for _ in range(2):
            ok(cu.cuGraphLaunch(executable, stream))
            ok(cu.cuStreamSynchronize(stream))
            steps.append(taken())
        ok(cu.cuDeviceGraphMemTrim(0))
        return [*steps, taken()]


def allocation_during_capture():
    with context():
        stream = ok(cu.cuStreamCreate(0))
        results = []
        for mode in (2, 0):
            ok(cu.cuThreadExchangeStreamCaptureMode(cu.CUstreamCaptureMode(mode)))
            ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode(0)))
            results.append([status(cu.cuMemAlloc(1)), status(cu.cuStreamEndCapture(stream))])
        return results


def open_handle():
    handle = (ctypes.c_char * 64).from_buffer_copy(sys.stdin.buffer.read())
    with context() as taken:
        shared = cu.CUipcMemHandle(_ptr=ctypes.addressof(handle))
        first, second = (int(ok(cu.cuIpcOpenMemHandle(shared, 1))) for _ in range(2))
        _, size = ok(cu.cuMemGetAddressRange(first))
        opened = taken()
        closes = [status(cu.cuIpcCloseMemHandle(first)) for _ in range(3)]
        return [first == second, size / MIB, opened, closes]


def ipc():
    with context():
        handle = ok(cu.cuIpcGetMemHandle(ok(cu.cuMemAlloc(10 * MIB))))
        command = [sys.executable, __file__, "open_handle"]
        return subprocess.check_output(
            command, input=ctypes.string_at(handle.getPtr(), 64)
        ).decode()


def legacy_abi():
    with context() as taken:
        words = (ctypes.c_uint * 2)(0, 12345)
        result = by_name.cuMemAlloc(words, 4 * MIB)
        return [result, words[1], taken(), by_name.cuMemFree(ctypes.c_uint(words[0])), taken()]


def threads():
    def work(device):
        ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(device))))
        address = ctypes.c_ulonglong()
        for size in range(1, 4 * MIB, 2001):
            results.add(by_name.cuMemAlloc_v2(ctypes.byref(address), size))
            results.add(by_name.cuMemFree_v2(address))

    results = set()
    workers = [threading.Thread(target=work, args=(i % 2,)) for i in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    after = held()
    for i in range(4):
        ok(cu.cuDevicePrimaryCtxRelease(i % 2))
    return [list(results), after]


def resolver():
    def resolve(name, version, flags=0):
        found, query = ctypes.c_void_p(), ctypes.c_int()
        arguments = (ctypes.byref(found), version, ctypes.c_uint64(flags), ctypes.byref(query))
        return [by_name.cuGetProcAddress_v2(name.encode(), *arguments), query.value, found.value]

    expected = {
        ("cuMemAlloc", 3010): "cuMemAlloc",
        ("cuMemAlloc", 13000): "cuMemAlloc_v2",
        ("cuCtxCreate", 3020): "cuCtxCreate_v2",
        ("cuCtxCreate", 12040): "cuCtxCreate_v3",
        ("cuCtxCreate", 12050): "cuCtxCreate_v4",
        ("cuGetProcAddress", 11030): "cuGetProcAddress",
        ("cuGetProcAddress", 12000): "cuGetProcAddress_v2",
        ("cuDevicePrimaryCtxRelease", 7000): "cuDevicePrimaryCtxRelease",
        ("cuMemAllocAsync", 11020, 2): "cuMemAllocAsync_ptsz",
        ("cuMemcpyHtoD", 7000, 2): "cuMemcpyHtoD_v2_ptds",
    }
    wrong = [
        symbol
        for request, symbol in expected.items()
        if resolve(*request) != [0, 0, ctypes.cast(by_name[symbol], ctypes.c_void_p).value]
    ]
    return {
        "wrong": wrong,
        "unknown": resolve("cuNoSuchCall", 12000),
        "too_old": resolve("cuMemCreate", 10000),
        "too_new": resolve("cuInit", 99000)[0],
        "empty": by_name.cuGetProcAddress_v2(b"", None, 0, ctypes.c_uint64(0), None),
    }


def refusals():
    """A dead child's refusal is kept too."""
    subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL(None).cudnnPoolingForward()"])
    preloaded = ctypes.CDLL(None)
    calls = [by_name.cuTexRefCreate, by_name.cuTexRefCreate, preloaded.cudaMemcpy3D]
    calls += [preloaded.cudaGetLastError, preloaded.cublasSnrm2_v2]
    return [call() for call in calls]


if __name__ == "__main__":
    ok(cu.cuInit(0))
    pynvml.nvmlInit()
    cases.run(globals())
