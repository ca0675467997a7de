"""Calls that can fail for memory although they ask for no memory by name."""

import pytest
from harness import LIBRARY, MiB, live_at, marked, place

pytestmark = pytest.mark.simulated_only

# By request: the headline's words, and the calls of the driver and of the runtime.
CALLS = {
    "kernel": (
        "asked for room for a kernel (cuLaunchKernel)",
        """cuLaunchKernel cuLaunchKernel_ptsz cuLaunchKernelEx cuLaunchKernelEx_ptsz
        cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz cuLaunch cuLaunchGrid
        cuLaunchGridAsync cuLaunchCooperativeKernelMultiDevice cuModuleGetFunction cuFuncLoad
        cuLibraryGetKernel cuKernelGetFunction cuKernelGetAttribute cuKernelSetAttribute
        cuFuncGetAttribute cuFuncSetAttribute cuOccupancyMaxActiveBlocksPerMultiprocessor
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        cudaLaunchKernel cudaLaunchKernel_ptsz cudaLaunchKernelExC cudaLaunchKernelExC_ptsz
        cudaLaunchCooperativeKernel cudaLaunchCooperativeKernel_ptsz __cudaLaunchKernel
        __cudaLaunchKernel_ptsz __cudaGetKernel cudaGetKernel cudaGetFuncBySymbol
        cudaLibraryGetKernel cudaFuncGetAttributes cudaFuncSetAttribute
        cudaOccupancyMaxActiveBlocksPerMultiprocessor
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags""",
    ),
    "module": (
        "cuLibraryGetModule failed",
        """cuLibraryGetModule cuLibraryGetGlobal cuLibraryGetManaged cuModuleGetGlobal_v2
        cudaGetSymbolAddress""",
    ),
    "stream": (
        "asked for a new stream (cuStreamCreate)",
        """cuStreamCreate cuStreamCreateWithPriority cuGreenCtxStreamCreate
        cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority""",
    ),
    "event": (
        "asked for a new event (cuEventCreate)",
        "cuEventCreate cudaEventCreate cudaEventCreateWithFlags",
    ),
    "graph": (
        "asked for room for a graph (cuGraphInstantiate)",
        """cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags
        cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz cuGraphAddNode
        cuGraphAddNode_v2 cuGraphAddMemAllocNode cudaGraphInstantiate cudaGraphInstantiateWithFlags
        cudaGraphInstantiateWithParams cudaGraphInstantiateWithParams_ptsz""",
    ),
    "access": ("asked for access to memory that it had mapped (cuMemSetAccess)", "cuMemSetAccess"),
}
ROOM = """
    from driver import *
    def room():
        size = c_size_t()
        check(cuda.cuMemGetInfo_v2(byref(size), byref(c_size_t())))
        return size.value
"""


def preloaded_behind(machine, code):
    """The variables with which a library made of this C code gets the calls that gpuwatch saw."""
    source, library = machine.script(code, "stand_in.c"), machine.folder / "stand_in.so"
    built = machine.execute("cc", "-shared", "-fPIC", source, "-o", library)
    assert built.returncode == 0, built.stderr
    return {"LD_PRELOAD": f"{LIBRARY} {library}"}


@pytest.mark.parametrize("request_kind", CALLS)
def test_each_call_is_reported_as_what_it_asked_for(machine, request_kind):
    words, calls = CALLS[request_kind][0], CALLS[request_kind][1].split()
    env = preloaded_behind(machine, "".join(f"int {call}() {{ return 2; }}\n" for call in calls))
    script = machine.script("""
        import sys
        from driver import *
        use()
        for call in sys.argv[1:]:
            assert ctypes.CDLL(None)[call](*[None] * 12) == 2  # blamed
    """)
    result = machine.preload(script, *calls, env=env)
    assert result.status == 0, result
    assert result.own_lines[0].startswith(f"gpuwatch: GPU 0 ran out of memory: {words} with ")
    ooms = result.report()["ooms"]
    assert {(oom["request"], place(oom)) for oom in ooms} == {(request_kind, marked(script))}
    assert len(ooms) == len(calls)
    assert all(call.startswith(oom["call"]) for call, oom in zip(calls, ooms))


def test_cuda_11_s_graph_instantiation_keeps_its_five_arguments(machine):
    code = """
        int cudaGraphInstantiate(long a, long b, long c, long d, long e) {
          return a * 10000 + b * 1000 + c * 100 + d * 10 + e;
        }"""
    script = machine.script("""
        import ctypes
        print(ctypes.CDLL(None).cudaGraphInstantiate(*map(ctypes.c_long, [1, 2, 3, 4, 5])))
    """)
    assert machine.preload(script, env=preloaded_behind(machine, code)).stdout == "12345\n"


def test_a_lack_of_addresses_is_not_blamed_on_what_fills_the_card(machine):
    script = machine.script("""
        from driver import *
        use()
        zero = c_uint64(0)
        print(cuda.cuMemAddressReserve(*arguments(1 << 50), zero, zero, zero))  # blamed
    """)
    result = machine.preload(script, spec="16GiB,busy0=12GiB")
    assert (result.stdout, result.causes) == ("2\n", []), result
    assert "ran out of addresses, not of memory: asked to reserve " in result.own_lines[0]
    (oom,) = result.report()["ooms"]
    assert (oom["request"], oom["requested_bytes"]) == ("addresses", 1 << 50)
    assert place(oom) == marked(script)


def test_a_kernel_takes_its_memory_once_when_it_is_looked_up_or_launched(machine):
    script = machine.script(
        ROOM
        + """
    use()
    module, library, function, kernel = (c_void_p() for _ in range(4))
    check(cuda.cuModuleLoadData(byref(module), b".version 8.0"))
    check(cuda.cuLibraryLoadData(byref(library), b".version 8.0", *[None] * 6))
    check(cuda.cuLibraryGetKernel(byref(kernel), library, b"first"))
    launch = lambda what: cuda.cuLaunchKernel(what, *[1] * 6, 0, None, None, None)  # launch
    look_up = lambda name: cuda.cuModuleGetFunction(byref(function), module, name)  # look up
    start = room()
    for step in [
        lambda: look_up(b"first"),
        lambda: launch(function),
        lambda: look_up(b"first"),
        lambda: look_up(b"second"),
        lambda: look_up(b"third"),
        lambda: launch(kernel),
        lambda: cuda.cuModuleUnload(module),
        lambda: launch(kernel),
    ]:
        print(step(), (start - room()) // MiB, end=", ")
    """
    )
    result = machine.preload(script, spec="1GiB,kernel=300MiB")
    assert result.stdout == "0 300, 0 300, 0 300, 0 600, 2 600, 2 600, 0 0, 0 300, ", result
    assert [(oom["call"], place(oom)) for oom in result.report()["ooms"]] == [
        ("cuModuleGetFunction", marked(script, "look up")),
        ("cuLaunchKernel", marked(script, "launch")),
    ]


def test_pytorch_dies_of_a_launch_while_its_cache_is_idle(machine):
    script = machine.script("""
        import torch
        x = torch.ones(1000, device="cuda")
        torch.empty(torch.cuda.mem_get_info()[0] - (8 << 20), dtype=torch.uint8, device="cuda")
        x.sin_()  # blamed
    """)
    result = machine.preload(script, spec="4GiB,kernel=32MiB")
    assert "CUDA error: out of memory" in result.stderr
    assert (result.status, result.full_reports) == (1, 1), result
    assert "ran out of memory: asked for room for a kernel (" in result.own_lines[0]
    (oom,) = result.report()["ooms"]
    assert (oom["request"], place(oom)) == ("kernel", marked(script))
    assert result.causes == ["outside-pool"]


@pytest.mark.parametrize("add", ["cuGraphAddNode", "cuGraphAddNode_v2"])
def test_a_node_from_cu_graph_add_node_counts_from_its_launch(machine, add):
    pytest.importorskip("cuda.bindings")
    script = machine.script(f"""
        from cuda.bindings import driver as cu
        from driver import *
        use()
        node = cu.CUgraphNodeParams()
        node.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_MEM_ALLOC
        node.alloc.poolProps.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        node.alloc.poolProps.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        node.alloc.bytesize = 64 * MiB
        graph, executable = c_void_p(), c_void_p()
        check(cuda.cuGraphCreate(byref(graph), 0))
        no_dependencies = [None] * {3 if add.endswith("_v2") else 2}
        check(cuda.{add}(byref(c_void_p()), graph, *no_dependencies, c_void_p(node.getPtr())))
        check(cuda.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64(0)))
        check(cuda.cuGraphLaunch(executable, None))  # blamed
    """)
    result = machine.preload(script)
    assert result.status == 0, result
    assert live_at(result.report("--at", "end"), marked(script)) == 64 * MiB
