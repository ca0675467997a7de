"""What a process sees of the machine: which GPUs, and who else holds them."""

import ctypes
import os
import signal
import subprocess
import sys
import uuid

import cases
import pynvml

MIB = 1 << 20
driver = ctypes.CDLL("libcuda.so.1")
runtime = ctypes.CDLL("libcudart.so.13")


def allocate(mib):
    return runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(mib * MIB))


def describe(device):
    memory = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2)
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(device)
    return {
        "name": pynvml.nvmlDeviceGetName(device),
        "uuid": pynvml.nvmlDeviceGetUUID(device),
        "mib": [n / MIB for n in (memory.total, memory.reserved, memory.used, memory.free)],
        "processes": [[whose(p.pid), p.usedGpuMemory / MIB] for p in processes],
    }


def whose(pid):
    if pid == os.getpid():
        return "self"
    return "other" if os.path.exists(f"/proc/{pid}") else "no process"


def cards():
    indices = range(pynvml.nvmlDeviceGetCount())
    return [describe(pynvml.nvmlDeviceGetHandleByIndex(i)) for i in indices]


def instances():
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    assert pynvml.nvmlDeviceGetMigMode(card) == [1, 1]
    return [describe(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, i)) for i in range(2)]


def visible():
    """cuInit's failure, or the UUIDs in CUDA's order."""
    if status := driver.cuInit(0):
        return status
    count, found = ctypes.c_int(), ctypes.create_string_buffer(16)
    driver.cuDeviceGetCount(ctypes.byref(count))
    uuids = []
    for ordinal in range(count.value):
        driver.cuDeviceGetUuid_v2(found, ordinal)
        uuids.append(str(uuid.UUID(bytes=found.raw)))
    return uuids


def hide_gpus():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def set_device_0():
    return runtime.cudaSetDevice(0)


def set_device_1():
    return runtime.cudaSetDevice(1)


def reset():
    """The bytes held after each step."""
    steps = []
    for step in (lambda: allocate(10), runtime.cudaDeviceReset, lambda: allocate(20)):
        assert step() == 0
        steps.append(cards()[0]["mib"][2])
    return steps


def hold():
    """Holds memory, and leaves a forked child that lives until stdin closes."""
    assert allocate(600) == 0
    if os.fork() == 0:  # by now it has let go of what it inherited
        print("holding", flush=True)
    sys.stdin.read()
    os._exit(0)


def killed_holder():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    assert runtime.cudaSetDevice(0) == 0
    with subprocess.Popen([sys.executable, __file__, "hold"], **pipes) as holder:
        holder.stdout.readline()
        alive = [cards()[0]["processes"], allocate(600)]
        os.kill(holder.pid, signal.SIGKILL)
        os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)
        return [alive, [allocate(600), cards()[0]["processes"]]]


def forked_child():
    def in_child():
        if (pid := os.fork()) == 0:
            os._exit(driver.cuInit(0) * 10 + allocate(1))
        return divmod(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), 10)

    before = in_child()
    assert allocate(1) == 0
    return [before, in_child(), allocate(1)]


def become_another_program():
    assert allocate(100) == 0
    os.execv(sys.executable, [sys.executable, __file__, "cards"])


if __name__ == "__main__":
    pynvml.nvmlInit()
    cases.run(globals())
