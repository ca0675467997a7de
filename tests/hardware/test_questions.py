"""What only a real driver can tell. Each test saves its answer, then checks what gpuwatch relies
on. They also run on the simulated GPU, where they show only that the probes work."""

import json
import re

import pytest
from harness import LIBRARY, ROOT, MiB, live_at, marked, place

from hardware.call_order import PROBES, PROGRAMS, succeeded, trace

NO_DEVICE = 100
CAPTURE_UNSUPPORTED = 900
CAPTURE_INVALIDATED = 901


@pytest.fixture
def answer(request):
    return lambda question, value: request.node.user_properties.append((question, value))


def printed(result):
    assert result.status == 0, result
    return json.loads(result.stdout.splitlines()[-1])


def test_the_driver_calls_inside_the_runtime_s(machine, answer):
    traces = {}
    answer("call_order", traces)
    for program in PROGRAMS:
        traces[program] = trace(machine, program)

    for program, (*steps, _) in traces.items():
        assert [(s["step"], s["result"]) for s in steps] == [(name, 0) for name in program.split()]
        assert "cuInit" in succeeded(steps[0])
        had_context = False
        for step in steps:
            calls = succeeded(step)
            # --stop ends a process before its context is made, so it needs to see that coming.
            if step["context"] and not had_context:
                assert "cuDevicePrimaryCtxRetain" in calls, step
            had_context = step["context"]
            # A static runtime shows nothing but these.
            assert calls.count("cuMemAlloc") == (step["step"] == "cudaMalloc"), step
            if step["step"] == "cudaFree":
                assert "cuMemFree" in calls, step
            if step["step"] == "cudaDeviceReset":
                assert {"cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxRelease"} & set(calls), step
            if step["step"] == "cudaGetDeviceCount":
                assert not step["context"], "counting GPUs must be no use of one"


def test_the_resolver_s_addresses(machine, answer):
    table = (ROOT / "interpose/hooks/table.h").read_text()
    rows = [":".join(row) for row in re.findall(r'HOOK\((\w+),\s*"(\w+)",\s*(\d+),', table)]
    hooks = printed(machine.preload(PROBES / "resolver.py", *rows, watched=False))
    answer("resolver", hooks)
    for symbol in ["cuInit", "cuGetProcAddress_v2", "cuMemAlloc_v2", "cuMemFree_v2", "cuMemCreate"]:
        assert hooks[symbol]["exported"] and hooks[symbol]["resolved_addresses"] > 0, symbol
    # The addresses need not be the exports', but a hook has wrappers for only four.
    assert {symbol: hook for symbol, hook in hooks.items() if hook["addresses_in_all"] > 4} == {}


@pytest.mark.parametrize("lookup", ["cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion"])
def test_the_runtime_s_entry_points_come_from_the_resolver(machine, answer, lookup):
    _, step, _ = trace(machine, f"cudaSetDevice {lookup}")
    answer(lookup, step)
    assert step["result"] == 0 and "cuMemAlloc" in succeeded(step)
    probe = PROBES / "runtime_steps.py"
    report = machine.preload(probe, "cudaSetDevice", lookup).report("--at", "end")
    assert live_at(report, marked(probe, "through the entry point")) == 3 * MiB


def test_queries_during_a_graph_capture(machine, answer):
    queries = printed(machine.preload(PROBES / "during_capture.py", watched=False))
    answer("during_capture", queries)
    unsafe = queries.pop("cuMemAlloc_v2")
    assert unsafe["same thread, global"] == [CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED]
    for name, results in queries.items():
        # gpuwatch asks about memory in relaxed mode, and about contexts in the thread's own.
        modes = ["relaxed", "global"] if "Ctx" in name else ["relaxed"]
        for mode in modes:
            both = [results[f"{thread} thread, {mode}"] for thread in ["same", "other"]]
            assert both == [[0, 0], [0, 0]], (name, mode)


def test_when_and_how_the_visible_devices_are_read(machine, answer):
    seen = printed(machine.preload(PROBES / "visible_devices.py", watched=False))
    answer("visible_devices", seen)
    moments, lists = seen["moments"], seen["lists"]
    every, none = moments["load cuInit"], {"cuInit": NO_DEVICE, "gpus": 0}
    assert every["cuInit"] == 0 and every["gpus"] > 0
    # gpuwatch takes the value at the first cuInit as the one that counts.
    assert moments["load hide cuInit"] == moments["load cuDriverGetVersion hide cuInit"] == none
    assert moments["hide load show cuInit"] == every
    assert moments["load cuInit hide"] == moments["load cuInit hide cuInit"] == every
    assert lists[""] == lists["-1"] == none
    assert lists["0,0"]["cuInit"] != 0
    usable = {value for value, outcome in lists.items() if outcome == {"cuInit": 0, "gpus": 1}}
    assert usable == {"0", "0,-1,0", "0,63", "0,", " 0", "0gpu"}


@pytest.mark.parametrize("spec", ["16GiB", "16GiB,pids=hidden"])
def test_what_nvml_shows_of_this_process(machine, answer, spec):
    result = machine.preload(PROBES / "nvml_view.py", spec=spec)
    view = printed(result)
    answer("nvml", view)
    before, bare, loaded = (view[when] for when in ["before", "with_context", "with_256_mib"])
    assert loaded["used"] - bare["used"] == pytest.approx(256 * MiB, abs=4 * MiB)
    context = bare["used"] - before["used"]
    assert 0 < context < 2048 * MiB, "the reader takes this for the most that a context can be"

    parts = result.report()["gpus"][0]["breakdown"]
    assert parts["other_allocations"] == 256 * MiB
    assert parts["free"] == pytest.approx(loaded["free"], abs=32 * MiB)
    assert parts["other_processes"] <= before["used"], "this process is not another one"
    ours = [size for pid, size in loaded["processes"] if pid == view["pid"] and size]
    assert parts["contexts"] == (pytest.approx(context, abs=32 * MiB) if ours else 0)


def test_pytorch_s_symbols_and_backward_thread(machine, answer):
    probe = PROBES / "pytorch_seams.py"
    result = machine.preload(probe)
    seams = printed(result)
    answer("pytorch", seams)
    imported, library = seams["symbols"]["libc10_cuda.so"], LIBRARY.read_bytes()
    assert len(imported) == 2 and set(imported) <= set(seams["symbols"]["libc10.so"])
    assert [name for name in imported if f"\0{name}\0".encode() not in library] == []

    backward = seams["backward"]
    assert not backward["on_calling_thread"] and "<module>" not in backward["python_frames"]
    sites = [s for s in result.report()["sites"] if place(s) == marked(probe, "backward")]
    assert any(s["peak_bytes"] >= 16 * MiB and not s["user_frame_inferred"] for s in sites)
