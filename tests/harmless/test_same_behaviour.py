"""A program's output and exit status are the same with the preload as without."""

import ctypes.util
import importlib.util
import re
import sys

import pytest
from harness import LIBRARY, PROGRAMS, live_at, marked, native

pytestmark = pytest.mark.shares_gpu

DEBUG_LIBRARY = native("debug/libgpuwatch.so")


def same(machine, *command, preload=(LIBRARY,), spec="16GiB", status=0):
    """Runs it both ways, and gives the watched run."""

    def run(libraries):
        words = [*map(str, libraries), machine.env.get("LD_PRELOAD", "")]
        return machine.preload(*command, spec=spec, env={"LD_PRELOAD": " ".join(words)})

    plain = run([path for path in preload if "libgpuwatch" not in str(path)])
    watched = run(preload)
    assert plain.status == status and plain.stdout, plain
    assert (watched.status, watched.stdout) == (plain.status, plain.stdout), watched
    return watched


@pytest.mark.parametrize("library", [LIBRARY, DEBUG_LIBRARY], ids=["optimised", "debug"])
@pytest.mark.parametrize(
    "hazard",
    ["errors", "null", "plugin", "fork", "unload", "close", "reuse", "children", "small-stack"],
)
def test_hazards(machine, hazard, library):
    command = [native("hazards"), hazard, native("hazard_plugin.so")]
    result = same(machine, *command, preload=[library])
    assert result.report()["processes"][0]["complete"]
    assert result.full_reports == (hazard in ["errors", "close", "children", "small-stack"])


def test_exit_while_other_threads_allocate(machine):
    assert len(same(machine, native("hazards"), "exit", status=7).own_lines) == 1


def test_calls_before_our_constructor_and_after_our_destructor(machine):
    report = same(machine, native("early_and_late")).report("--at", "end")
    source = PROGRAMS / "early_and_late.cc"
    assert [live_at(report, marked(source, mark)) for mark in ["early", "late"]] == [1111, 2222]


def test_a_probe_for_cuda_where_there_is_none(machine):
    script = machine.script("""
        import ctypes
        everything = ctypes.CDLL(None)
        everything.dlsym.restype = ctypes.c_void_p
        everything.dlerror.restype = ctypes.c_char_p
        for name in ["cuInit", "cudaMalloc", "cuGetProcAddress_v2", "nvmlInit_v2"]:
            print(hasattr(everything, name))
            for handle in [0, -1]:
                found = everything.dlsym(ctypes.c_void_p(handle), name.encode())
                print(found, name.encode() in everything.dlerror())
    """)
    if "libcudart" in machine.env.get("LD_PRELOAD", ""):
        pytest.skip("a runtime is preloaded here")
    result = same(machine, script, spec=None)
    assert result.stderr == "" and "True\nNone" not in result.stdout.replace("None True", "")


@pytest.mark.parametrize("order", [1, -1], ids=["first", "second"])
def test_beside_jemalloc(machine, order):
    jemalloc = ctypes.util.find_library("jemalloc") or pytest.skip("no jemalloc here")
    result = same(machine, native("known_sizes_resolver"), preload=[LIBRARY, jemalloc][::order])
    assert len(result.report()["sites"]) == 8


@pytest.mark.parametrize("order", [1, -1], ids=["first", "second"])
@pytest.mark.parametrize("route", ["direct", "dlsym"])
def test_beside_a_second_hook(machine, route, order):
    preload = [LIBRARY, native("second_hook.so")][::order]
    result = same(machine, native(f"known_sizes_{route}"), preload=preload)
    assert result.stdout.count("second hook") == 4
    # A hook ahead of us that goes straight to the driver hides its calls. None is counted twice.
    if order == 1:
        linear = marked(PROGRAMS / "known_sizes.cc", "linear")
        assert live_at(result.report("--at", "end"), linear) == 2 * 3_000_001


def test_pytorch_s_own_tools_and_a_child_that_frees_tensors(machine):
    script = machine.script("""
        import os, torch
        torch.cuda.memory._record_memory_history()
        cpu = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=cpu, profile_memory=True) as profile:
            kept = torch.empty(1 << 20, device="cuda")  # blamed
            try:
                torch.empty(1 << 40, device="cuda")
            except torch.OutOfMemoryError as error:
                print(str(error)[:18])
        print([(event.name, event.device_memory_usage) for event in profile.events()])
        print([event["action"] for event in torch.cuda.memory._snapshot()["device_traces"][0]])
        torch.cuda.memory._record_memory_history(None)
        if os.fork() == 0:
            del kept
            os._exit(0)
        print(os.wait()[1], flush=True)
        os._exit(0)
    """)
    result = same(machine, script)
    assert "4194304" in result.stdout and "'oom'" in result.stdout
    report = result.report("--at", "end")
    assert (len(report["processes"]), live_at(report, marked(script))) == (1, 4 << 20)


@pytest.mark.parametrize(
    "line",
    [
        "seq 1000 | sort -r | (head -n 3; cat > /dev/null) | tr 9 x; env | grep -c . >&2",
        "rm -rf r; git init -q r && cd r && echo a > f && git add f && git write-tree",
        "echo 'int main() { return 0; }' > a.c && cc -O2 a.c && ./a.out && cksum < a.out",
    ],
    ids=["pipeline", "git", "compiler"],
)
def test_programs_that_know_no_cuda(machine, line):
    result = same(machine, "bash", "-c", line, spec=None)
    assert result.own_lines == [] and not result.out.exists()


@pytest.mark.simulated_only
def test_cpython_s_own_tests(machine):
    if not importlib.util.find_spec("test.test_os"):
        pytest.skip("this Python was installed without its tests")
    names = ["test_os", "test_ctypes", "test_subprocess", "test_threading"]
    # Left out: those that only wait for a time limit, and one that lists every variable.
    options = ["-i", "*timeout*", "-i", "*NoPoll*", "-i", "test_empty_env", "-i", "test_env"]
    # Whether these run depends on which descriptor the runner happens to give their worker.
    options += ["-i", "test_closerange"]
    outcomes = []
    for watched in [False, True]:
        command = [sys.executable, "-m", "test", "-v", "-j4", *options, *names]
        result = machine.preload(*command, spec=None, watched=watched)
        failed = set(re.findall(r"^(?:FAIL|ERROR): .*", result.stdout, re.MULTILINE))
        outcomes.append((result.status, failed, re.search(r"Total tests: .*", result.stdout)[0]))
    assert outcomes[0] == outcomes[1]
    assert int(re.search(r"run=([\d,]+)", outcomes[0][2])[1].replace(",", "")) > 900
