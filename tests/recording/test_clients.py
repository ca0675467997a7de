"""Stream-ordered pools, graphs, arrays and IPC, and the clients that use them."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import PROGRAMS, GiB, MiB, live_at, marked, native, place

BINDINGS = """
    import os
    from cuda.bindings import driver as cu
    def ok(answer):
        assert answer[0] == 0, answer
        return answer[1] if len(answer) > 1 else None
    ok(cu.cuInit(0))
    ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
    stream = ok(cu.cuStreamCreate(1))
"""


def install_pool(machine, module):
    """Puts the stand-in for a framework's pool where that framework's module would be."""
    library = machine.folder / "site-packages" / module
    library.parent.mkdir(parents=True)
    shutil.copy(native("retrying_pool.so"), library)
    return library


def bindings(machine, code):
    pytest.importorskip("cuda.bindings")
    return machine.script(BINDINGS + code)


def assert_one_oom(result, where):
    (oom,) = result.report()["ooms"]
    assert place(oom) == where, result
    assert result.full_reports == 1


def test_a_pool_s_idle_memory_is_cache_until_it_is_given_back(machine):
    script = bindings(
        machine,
        """
    pool = ok(cu.cuDeviceGetDefaultMemPool(0))
    ok(cu.cuMemAllocAsync(10_000_000, stream))  # blamed
    ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocFromPoolAsync(500 << 20, pool, stream)), stream))
    for _ in range(2):
        name = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        print(int(ok(cu.cuMemPoolGetAttribute(pool, name))), flush=True)
        input()
        ok(cu.cuStreamSynchronize(stream))
    """,
    )
    reserves = []
    with machine.start(script) as (process, out):
        for _ in range(2):
            reserves.append(int(process.stdout.readline()))
            report = machine.report(out)
            parts = report["gpus"][0]["breakdown"]
            assert parts["other_allocations"] == live_at(report, marked(script)) == 10_000_000
            assert parts["cache"] == reserves[-1] - 10_000_000
            print(file=process.stdin, flush=True)
    assert reserves[0] > 500 * MiB > reserves[1]


def test_graph_memory_counts_from_its_launch(machine):
    script = bindings(
        machine,
        """
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    ok(cu.cuMemAllocAsync(64 << 20, stream))
    graph = ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(stream)), 0))
    if os.environ["LAUNCH"]:
        ok(cu.cuGraphLaunch(graph, stream))  # blamed
    """,
    )
    for launch, expected in [("", 0), ("1", 64 * MiB)]:
        result = machine.preload(script, env={"LAUNCH": launch})
        assert result.status == 0, result
        report = result.report("--at", "end")
        assert report["gpus"][0]["breakdown"]["other_allocations"] == expected
        assert live_at(report, marked(script)) == expected


def test_arrays_and_cuda_bindings_oom(machine):
    script = bindings(
        machine,
        """
    shape = cu.CUDA_ARRAY3D_DESCRIPTOR()
    shape.Width, shape.Height, shape.Depth, shape.NumChannels = 64, 32, 16, 2
    shape.Format = cu.CUarray_format.CU_AD_FORMAT_FLOAT
    ok(cu.cuArray3DCreate(shape))  # array
    ok(cu.cuArrayDestroy(ok(cu.cuArray3DCreate(shape))))  # destroyed
    ok(cu.cuMipmappedArrayCreate(shape, 2))  # levels
    ok(cu.cuMemAlloc(1 << 40))  # blamed
    """,
    )
    result = machine.preload(script)
    assert_one_oom(result, marked(script))
    whole, report = 64 * 32 * 16 * 2 * 4, result.report()
    live = [live_at(report, marked(script, mark)) for mark in ["array", "destroyed", "levels"]]
    assert live == [whole, 0, whole + whole // 8]


def test_memory_shared_by_ipc_is_counted_once(machine):
    script = machine.script("""
        import os, torch, torch.multiprocessing as mp
        def consume(tensor):
            assert tensor.is_cuda and tensor.numel() == 64 << 20
        if __name__ == "__main__":
            shared = torch.empty(64 << 20, device="cuda")  # blamed
            child = mp.get_context("spawn").Process(target=consume, args=(shared,))
            child.start(), child.join()
            exit(child.exitcode)
    """)
    result = machine.preload(script)
    assert result.status == 0, result
    report = result.report("--at", "peak")
    assert len(report["processes"]) == 2
    on_card = [site for site in report["sites"] if site["layer"] in ("tensor", "device")]
    assert (
        sum(site["peak_bytes"] for site in on_card) == live_at(report, marked(script)) == 256 * MiB
    )


def test_cuda_core(machine):
    pytest.importorskip("cuda.core")
    script = machine.script("""
        from cuda.core import Device
        device = Device()
        device.set_current()
        stream = device.create_stream()
        kept = device.allocate(5_000_000, stream=stream)  # kept
        device.allocate(1 << 40, stream=stream)  # blamed
    """)
    result = machine.preload(script)
    assert_one_oom(result, marked(script))
    assert live_at(result.report(), marked(script, "kept")) == 5_000_000


def test_numba_retries_and_then_fails(machine):
    if not list(Path(sys.prefix).glob("lib/python*/site-packages/numba_cuda")):
        pytest.skip("no numba-cuda here")
    script = machine.script("""
        import sys
        from numba import cuda
        kept = cuda.device_array(5_000_000, "uint8")  # kept
        free, _ = cuda.current_context().get_memory_info()
        cuda.device_array(300 << 20, "uint8")
        large = cuda.device_array(free + (int(sys.argv[1]) << 20), "uint8")  # blamed
    """)
    recovered = machine.preload(script, -150, spec="2GiB")
    assert (recovered.status, recovered.full_reports) == (0, 0), recovered
    assert len(recovered.report()["retried_failures"]) == 1
    failed = machine.preload(script, 2000, spec="2GiB")
    assert_one_oom(failed, marked(script))
    assert live_at(failed.report(), marked(script, "kept")) == 5_000_000


@pytest.mark.parametrize(
    "env",
    [
        {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
    ],
    ids=["async", "uncached"],
)
def test_pytorch_s_other_allocators(machine, env):
    script = machine.script("""
        import torch
        kept = torch.empty(25 << 20, device="cuda")  # kept
        torch.empty(50 << 20, device="cuda")
        try:
            torch.empty(1 << 38, device="cuda")  # blamed
        except RuntimeError:
            print("caught")
    """)
    result = machine.preload(script, env=env)
    assert (result.status, result.stdout) == (0, "caught\n"), result
    assert_one_oom(result, marked(script))
    report = result.report()
    assert live_at(report, marked(script, "kept")) == 100 * MiB
    assert sum(site["live_bytes"] for site in report["sites"]) == 100 * MiB
    uncached = "PYTORCH_NO_CUDA_MEMORY_CACHING" in env
    assert ("shows its segments, not tensors" in " ".join(result.stderr.split())) == uncached


def test_pytorch_s_cuda_graphs(machine):
    script = machine.script("""
        import torch
        x, graph = torch.ones(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x * 2  # captured
            try:
                torch.empty(1 << 38, device="cuda")  # blamed
            except torch.OutOfMemoryError:
                pass
        graph.replay()
    """)
    result = machine.preload(script)
    assert result.status == 0, result
    assert_one_oom(result, marked(script))
    assert live_at(result.report(), marked(script, "captured")) == 4 * MiB


@pytest.mark.simulated_only
def test_a_libtorch_program(machine):
    torch = next(Path(sys.prefix).glob("lib/python*/site-packages/torch"))
    source, program = PROGRAMS / "libtorch_program.cpp", machine.folder / "program"
    flags = [f"-I{torch}/include", f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib,--no-as-needed"]
    libraries = ["-ltorch_cpu", "-ltorch_cuda", "-lc10", "-Wl,--allow-shlib-undefined"]
    built = machine.execute("c++", "-std=c++20", "-g1", source, *flags, *libraries, "-o", program)
    assert built.returncode == 0, built.stderr[-3000:]
    result = machine.preload(program)
    assert_one_oom(result, marked(source))
    assert live_at(result.report(), marked(source, "kept"), "tensor") == 4 * MiB


@pytest.mark.parametrize(
    ("module", "major", "minor", "size", "wrapped"),
    [
        ("xla_cuda_plugin.so", 0, 118, 1144, True),
        ("xla_cuda_plugin.so", 0, 56, 1144, False),
        ("xla_cuda_plugin.so", 0, 9999, 1144, True),
        ("xla_cuda_plugin.so", 0, 9999, 1136, False),
        ("xla_cuda_plugin.so", 1, 100, 1144, False),
        ("xla_cuda_plugin.so", 0, 100, 400, False),
        ("xla_cuda_plugin.so", 0, 100, 4096, True),
        ("libtpu.so", 0, 118, 1144, False),
    ],
)
def test_only_a_known_version_of_jax_s_plugin_is_wrapped(
    machine, module, major, minor, size, wrapped
):
    library = shutil.copy(native("retrying_pool.so"), machine.folder / module)
    script = machine.script(f"""
        from ctypes import *
        plugin = CDLL("{library}")
        table = (c_size_t * 512).in_dll(plugin, "table")
        table[:] = [{size}, 7, 24, 0, {minor} << 32 | {major}, *range(1000, 1507)]
        before = table[:]
        plugin.GetPjrtApi.restype = POINTER(c_size_t)
        given = plugin.GetPjrtApi()
        assert table[:] == before and given[:5] == before[:5]
        assert given[{size} // 8 - 1] == before[{size} // 8 - 1]
        print(addressof(given.contents) != addressof(table))
        import driver; driver.use(), driver.alloc(*driver.arguments(1))
    """)
    result = machine.preload(script)
    assert (result.stdout, len(result.own_lines)) == (f"{wrapped}\n", 1), result
    is_refused = module == "xla_cuda_plugin.so" and not wrapped
    for text in result.stderr, " ".join(result.text().split()):
        assert ("release of JAX is unknown" in text) == is_refused, result


@pytest.mark.parametrize(
    ("module", "name", "setting"),
    [
        ("cupy/cuda/memory.cpython-312.so", "CuPy", "set_allocator(None)"),
        # As a release of JAX whose plugin is of an unknown version.
        ("jax_plugins/xla_cuda_plugin.so", "JAX", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"),
    ],
)
def test_pools_that_retry_and_cannot_be_seen_into(machine, module, name, setting):
    library = install_pool(machine, module)
    script = machine.script(f"""
        import sys
        from driver import *
        use()
        pool = ctypes.CDLL("{library}")
        pool.Grow(c_size_t(GiB), c_size_t(GiB))
        if sys.argv[1] != "no call":
            exit(pool.Grow(c_size_t(8 * GiB), c_size_t(int(sys.argv[1]))))  # blamed
        exit(1)
    """)
    recovered = machine.preload(script, MiB, spec="4GiB")
    assert (recovered.status, recovered.full_reports) == (0, 0)
    failed = machine.preload(script, 6 * GiB, spec="4GiB")
    assert_one_oom(failed, marked(script))
    assert setting in failed.stderr and f"{name}'s pool" in failed.stderr
    (line,) = machine.preload(script, "no call", spec="4GiB").own_lines
    assert f"{name}'s pool held up to 1.0 GiB" in line


def test_cupy_recovers_from_a_failure_to_pin(machine):
    library = install_pool(machine, "cupy/cuda/pinned_memory.cpython-312.so")
    script = machine.script(f"""
        import sys
        from driver import *
        use()
        pool = ctypes.CDLL("{library}")
        assert pool.Pin(c_size_t(1 << 50))  # blamed
        if sys.argv[1] == "retries":
            assert not pool.Pin(c_size_t(MiB))
        exit(int(sys.argv[2]))
    """)
    for words in [("retries", 1), ("does without", 0)]:
        recovered = machine.preload(script, *words)
        assert (recovered.full_reports, recovered.report()["ooms"]) == (0, []), recovered
        assert len(recovered.report()["retried_failures"]) == 1
    assert_one_oom(machine.preload(script, "gives up", 1), marked(script))


def test_a_pool_that_cannot_be_seen_into_is_a_cause_where_it_grows(machine):
    library = install_pool(machine, "cupy/cuda/memory.cpython-312.so")
    script = machine.script(f"""
        from driver import *
        use()
        pool = ctypes.CDLL("{library}")
        while True:
            assert not pool.Grow(c_size_t(100 * MiB), c_size_t(100 * MiB))  # blamed
    """)
    result = machine.run(script, spec="4GiB")
    assert result.causes == ["leak"] and place(result.report()["findings"][0]) == marked(script)
    assert "CuPy's pool grows" in result.stderr and "cuMemFree" not in result.stderr
