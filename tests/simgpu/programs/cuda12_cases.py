"""The calls whose forms differ between the libraries for CUDA 12 and 13."""

import ctypes as c
import struct

import cases

runtime = c.CDLL("libcudart.so.12")
CANARY = b"\xff"


def versions():
    def of_runtime(major):
        version = c.c_int()
        c.CDLL(f"libcudart.so.{major}").cudaRuntimeGetVersion(c.byref(version))
        return version.value // 1000

    return {
        "runtime": [of_runtime(major) for major in (12, 13)],
        "cublas": [c.CDLL(f"libcublasLt.so.{n}").cublasLtGetVersion() // 10000 for n in (12, 13)],
        "cudnn": [c.CDLL(f"libcudnn.so.{major}").cudnnGetVersion() for major in (8, 9)],
    }


def structs():
    properties, attributes = (c.create_string_buffer(CANARY * 2000, 2000) for _ in range(2))
    assert runtime.cudaGetDeviceProperties_v2(properties, 0) == 0
    assert runtime.cudaPointerGetAttributes(attributes, properties) == 0
    return {
        "written": [len(buffer.raw.rstrip(CANARY)) for buffer in (properties, attributes)],
        "name": properties.value.decode(),
        "capability": struct.unpack_from("ii", properties, 360),
    }


def managed():
    pointer, size, prefer_location = c.c_void_p(), c.c_size_t(4096), 3
    return [
        runtime.cudaMallocManaged(c.byref(pointer), size, 1),
        runtime.cudaMemAdvise(pointer, size, prefer_location, 0),
        *(runtime.cudaMemPrefetchAsync(pointer, size, device, None) for device in (0, -1)),
    ]


def refusals():
    return [runtime.cudaThreadExit(), c.CDLL("libcudnn.so.8").cudnnRNNForwardTraining()]


if __name__ == "__main__":
    cases.run(globals())
