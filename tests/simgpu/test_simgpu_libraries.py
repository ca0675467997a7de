"""How the libraries are built, loaded and reached."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from simgpu_support import BUILD, LIBRARIES, PROGRAMS, simulate

pytestmark = pytest.mark.simulated_only

NAMES = [
    "libcuda.so.1",
    "libnvidia-ml.so.1",
    "libcudart.so.13",
    "libcublas.so.13",
    "libcublasLt.so.13",
    "libcudnn.so.9",
    "libnccl.so.2",
    "libcudart.so.12",
    "libcublas.so.12",
    "libcublasLt.so.12",
    "libcudnn.so.8",
    "libcufft.so.12",
    "libcufft.so.11",
    "libcusolver.so.12",
    "libcusolver.so.11",
    "libcusparse.so.12",
]
TOOLKIT = Path(sysconfig.get_path("purelib")) / "nvidia" / "cu13"


def output(*command):
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("name", [*NAMES, "libnvrtc.so.13"])
def test_a_library_needs_only_glibc_and_binds_to_itself(name):
    dynamic = output("readelf", "--dynamic", LIBRARIES / name)
    needed = set(re.findall(r"\(NEEDED\).*\[(\w+)", dynamic))
    assert needed <= {"libc", "libdl", "libpthread", "ld"}
    assert "SYMBOLIC" in dynamic
    symbols = output("nm", "--dynamic", "--format=posix", LIBRARIES / name)
    assert not re.findall(r"^_Z\S+|^(?:cu|nccl|nvml)\S+ U", symbols, re.MULTILINE)


def test_a_program_without_cuda_loads_no_driver_and_no_state():
    result = simulate("1GiB", "cat", "/proc/self/maps")
    loaded = set(re.findall(r"simgpu[-/](?:\d+-)?(\S+)", result.stdout))
    assert (loaded, result.stderr) == (
        {*NAMES[2:], "libvalueswitch.so", "libgpuwatchlayer.so", "libgpuwatchtrial.so"},
        "",
    )


def test_the_runtime_reaches_the_driver_only_through_the_resolver():
    program = """if True:
        import ctypes as c, sys
        runtime, found = c.CDLL(None), c.c_void_p()
        failed = runtime.cudaMalloc(c.byref(found), 1)
        failed |= runtime.cudaGetDriverEntryPointByVersion(
            b"cuMemCreate", c.byref(found), 12030, c.c_uint64(0), None)
        sys.exit(failed)"""
    spy = f"LD_LIBRARY_PATH={BUILD}/tests/simgpu"
    command = ["env", spy, sys.executable, "-c", program]
    result = simulate("1GiB", *command, SPIED_DRIVER=str(LIBRARIES / "libcuda.so.1"))
    assert result.returncode == 0, result.stderr
    requests = result.stdout.split()
    assert (requests[0], requests[-1]) == ("@0/0", "cuMemCreate@12030/0")
    assert set(requests) >= {
        "cuInit@2000/0",
        "cuGetProcAddress@11030/0",
        "cuGetProcAddress@12000/0",
        "cuDevicePrimaryCtxRelease@7000/0",
        "cuMemAlloc@3020/0",
        "cuMemAllocAsync@11020/0",
        "cuMemAllocAsync@11020/2",
    }


def test_nccl_serves_one_rank_and_refuses_two_on_one_gpu():
    program = """if True:
        import ctypes as c
        class Id(c.Structure):
            _fields_ = [("bytes", c.c_char * 128)]
        nccl, communicator, data = c.CDLL("libnccl.so.2"), c.c_void_p(), c.c_void_p()
        print(nccl.ncclCommInitRank(c.byref(communicator), 1, Id(), 0))
        nccl.ncclGroupStart()
        for rank in range(2):
            nccl.ncclCommInitRank(c.byref(communicator), 2, Id(), rank)
        print(nccl.ncclGroupEnd())
        for _ in range(2):
            print(nccl.ncclMemAlloc(c.byref(data), c.c_size_t(512 << 20)))"""
    result = simulate("1GiB", sys.executable, "-c", program)
    # ncclInvalidUsage is 5, and ncclUnhandledCudaError is 1.
    assert (result.stdout.split(), result.stderr) == (["0", "5", "0", "1"], "")


NCCL_BUFFERS = """if True:
    import ctypes as c
    nccl, runtime = c.CDLL("libnccl.so.2"), c.CDLL("libcudart.so.13")
    ranks, free, total = c.c_int(), c.c_size_t(), c.c_size_t()
    runtime.cudaGetDeviceCount(c.byref(ranks))
    def free_mib():
        runtime.cudaMemGetInfo(c.byref(free), c.byref(total))
        return free.value >> 20
    before, communicators = free_mib(), (c.c_void_p * ranks.value)()
    nccl.ncclCommInitAll(communicators, ranks, None)
    first, count, floats = c.c_void_p(communicators[0]), c.c_size_t(1 << 20), 7
    for _ in range(2):
        assert nccl.ncclAllReduce(None, None, count, floats, 0, first, None) == 0
    print(before - free_mib())
    assert nccl.ncclAlltoAll(None, None, count, floats, first, None) == 0
    print(before - free_mib())
    nccl.ncclCommDestroy(first)
    print(before - free_mib())"""


def nccl_mib(spec):
    result = simulate(f"{spec},context=0b", sys.executable, "-c", NCCL_BUFFERS)
    assert result.returncode == 0, result.stderr
    return [int(line) for line in result.stdout.split()]


def test_nccl_takes_what_was_measured_on_hardware_and_gives_it_back():
    # docs/accuracy.md has the sources.
    assert [nccl_mib(f"{ranks}xa100-40")[::2] for ranks in (2, 4)] == [[544, 0], [688, 0]]
    # The source counts from after the communicator was made, when NCCL's kernels are loaded.
    assert (nccl_mib("8xh100")[1] - 176) / 1024 == pytest.approx(3.3, rel=0.05)
    # A run on two of these reserved 23.05 GiB, which leaves this much.
    assert nccl_mib("2xrtx3090")[0] < 24126 - 256 - 23.05 * 1024


def test_a_lost_state_file_means_no_device():
    program = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    result = simulate("1GiB", "env", "GPUWATCH_SIMULATED=/dev/null", sys.executable, "-c", program)
    assert result.stdout == "100\n"
    assert re.fullmatch(r"gpuwatch: no simulated GPU: GPUWATCH_SIMULATED: .*\n", result.stderr)


@pytest.fixture(scope="module")
def link_kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvcc")
    nvcc = shutil.which("nvcc", path=TOOLKIT / "bin")
    assert nvcc, "the test environment has no nvcc"
    output(nvcc, "-c", PROGRAMS / "kernel.cu", "-o", folder / "kernel.o")

    def link(runtime):
        program = folder / runtime.replace(".", "_")
        libraries = [TOOLKIT / "lib" / runtime, "-ldl", "-lpthread", "-lrt"]
        output("c++", folder / "kernel.o", *libraries, "-o", program)
        return program

    return link


def test_a_program_linked_to_nvidias_shared_runtime_runs(link_kernel):
    result = simulate("1GiB", link_kernel("libcudart.so.13"))
    assert (result.stdout.split(), result.stderr) == (["cudaSuccess", "cudaSuccess", "0"], "")


def test_a_program_with_nvidias_static_runtime_fails_cleanly(link_kernel):
    program = link_kernel("libcudart_static.a")
    result = simulate("1GiB", program)
    assert result.returncode == 1
    assert result.stderr == "gpuwatch: the simulated GPU does not support cuGetExportTable\n"
    # Only cuInit can know that there is no device.
    assert simulate("1GiB", program, CUDA_VISIBLE_DEVICES="").stdout == "cudaErrorNoDevice\n"
