"""Prints what NVML shows of GPU 0 before this process has a context, after, and with a block."""

import ctypes
import json
import os
from ctypes import byref, c_uint, c_uint64, c_void_p

from driver import MiB, alloc, arguments, check, cuda, use

HOST_PID_NAMESPACE = 0xEFFFFFFC
NOT_AVAILABLE = (1 << 64) - 1


class Process(ctypes.Structure):
    """nvmlProcessInfo_v2_t."""

    _fields_ = [("pid", c_uint), ("bytes", c_uint64), ("instances", c_uint * 2)]


nvml = ctypes.CDLL("libnvidia-ml.so.1")
check(nvml.nvmlInit_v2())
check(cuda.cuInit(0))
address, gpu = ctypes.create_string_buffer(32), c_void_p()
check(cuda.cuDeviceGetPCIBusId(address, len(address), 0))
check(nvml.nvmlDeviceGetHandleByPciBusId_v2(address, byref(gpu)))


def look():
    processes, count, memory = (Process * 256)(), c_uint(256), (c_uint64 * 3)()
    result = nvml.nvmlDeviceGetComputeRunningProcesses_v2(gpu, byref(count), processes)
    nvml.nvmlDeviceGetMemoryInfo(gpu, memory)
    listed = processes[: 0 if result else count.value]
    return {
        "result": result,
        "processes": [[p.pid, None if p.bytes == NOT_AVAILABLE else p.bytes] for p in listed],
        **dict(zip(["total", "free", "used"], memory)),
    }


driver = ctypes.create_string_buffer(96)
nvml.nvmlSystemGetDriverVersion(driver, len(driver))
answers = {
    "driver": driver.value.decode(),
    "pid": os.getpid(),
    "in_host_pid_namespace": os.stat("/proc/self/ns/pid").st_ino == HOST_PID_NAMESPACE,
    "before": look(),
}
use()
answers["with_context"] = look()
check(alloc(*arguments(256 * MiB)))
answers["with_256_mib"] = look()
print(json.dumps(answers), flush=True)
# Makes gpuwatch take a reading of its own.
alloc(*arguments(1 << 40))
