"""`run --spill`. On a real GPU these also show that the results stay the same."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest
from harness import ON_HARDWARE, GiB, MiB, marked, native, place

PROGRAMS = Path(__file__).parent / "programs"
SPILL = ["--spill", "--spill-limit", "3GiB"]
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
both_allocators = pytest.mark.parametrize("env", [None, EXPANDABLE], ids=["default", "expandable"])
# A real context is larger than the simulated one of a card that is given by its size.
SMALL = "2560MiB" if ON_HARDWARE else "2GiB"
EMPTY = """
    import torch
    def empty(mebibytes):
        return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
    room = (empty(0), torch.cuda.mem_get_info()[0] >> 20)[1]
"""


def spill_of(result):
    (gpu,) = result.report()["gpus"]
    assert sum(gpu["breakdown"].values()) == gpu["total_bytes"]
    return gpu["spill"]


def first_lines(result):
    return [line for line in result.own_lines if "is now in host memory" in line]


@pytest.mark.parametrize(
    ("way", "env"),
    [
        ("plain", None),
        ("plain", EXPANDABLE),
        ("ddp", None),
        ("workers", None),
        ("graph", None),
        ("graph", EXPANDABLE),
        ("threads", None),
        ("threads", EXPANDABLE),
        pytest.param("compiled", None, marks=pytest.mark.skipif(not ON_HARDWARE, reason="slow")),
    ],
)
def test_training_ends_as_it_does_with_room(machine, way, env):
    program = PROGRAMS / "trains.py"
    spec = "3GiB" if ON_HARDWARE and way == "ddp" else SMALL
    result = machine.run(program, way, options=SPILL, spec=spec, env=env)
    assert (result.status, len(first_lines(result))) == (0, 1), result
    assert result.report()["ooms"] == [] and "It finished, and needed" in result.stderr
    spill = spill_of(result)
    assert 0 < spill["last_bytes"] == sum(spill["by_role"].values()) <= spill["peak_bytes"]
    if way == "plain":
        assert f"GPU 0 is full at trains.py:{marked(program, 'spills')[1]}," in result.stderr
        assert max(spill["by_role"], key=spill["by_role"].get) == "optimizer state"
        assert result.causes[0] in ("step-too-big", "optimizer-state")
    if ON_HARDWARE:
        assert result.stdout == machine.run(program, way, env=env).stdout


@pytest.mark.simulated_only
def test_each_rank_spills_by_itself_and_one_says_so(machine):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    result = machine.run(*launcher, PROGRAMS / "trains.py", "ddp", options=SPILL, spec="2x2GiB")
    assert (result.status, len(first_lines(result))) == (0, 1), result
    assert [gpu["spill"]["peak_bytes"] > 0 for gpu in result.report()["gpus"]] == [True, True]
    assert "2 processes spilled" in result.stderr


@both_allocators
def test_no_byte_is_lost_and_no_copy_fails_while_pages_move(machine, env):
    result = machine.run(PROGRAMS / "moved_bytes.py", options=SPILL, spec=SMALL, env=env)
    assert (result.status, result.stdout) == (0, "True True\nTrue True\nTrue 0\n"), result


@both_allocators
def test_pytorch_flushes_its_cache_before_anything_spills(machine, env):
    code = """
    kept = empty(2)
    with torch.cuda.stream(torch.cuda.Stream()):
        empty(room - 400)
    empty(room - 300)
    print(torch.cuda.memory_stats()["num_alloc_retries"])
    """
    result = machine.run(machine.script(EMPTY + code), options=SPILL, spec=SMALL, env=env)
    assert (result.status, result.stdout, spill_of(result)) == (0, "1\n", None), result
    assert len(result.own_lines) == 1


def test_a_convolution_does_without_its_workspace(machine):
    code = """
    layer = torch.nn.Conv2d(64, 64, 3, padding=1).cuda().requires_grad_(False)
    layer(torch.ones(1, 64, 8, 8, device="cuda"))
    images = torch.ones(16, 64, 256, 256, device="cuda")
    filler = empty((torch.cuda.mem_get_info()[0] >> 20) - 256 - 192 - 60)
    layer(images)
    """
    result = machine.run(machine.script(EMPTY + code), options=SPILL, spec="4GiB")
    assert (result.status, spill_of(result)) == (0, None), result
    assert result.report()["retried_failures"]


def test_libraries_find_room_for_their_handles_after_a_spill(machine):
    code = """
    kept = [empty(100) for _ in range(room // 100 + 2)]
    x = torch.ones(256, 256, device="cuda", requires_grad=True)
    (x @ x).sum().backward()
    """
    result = machine.run(machine.script(EMPTY + code), options=SPILL, spec=SMALL)
    assert result.status == 0 and spill_of(result)["peak_bytes"] > 200 * MiB, result


@pytest.mark.parametrize("way", [[], ["grows"]], ids=["blocks", "one range"])
def test_a_cpp_program(machine, way):
    env = {"GPUWATCH_SPILL": "1", "GPUWATCH_SPILL_LIMIT": " 1.5 gb"}
    result = machine.preload(native("fills"), 10, *way, spec="2GiB", env=env)
    assert (result.status, result.stdout, len(first_lines(result))) == (0, "10\n10\n", 1), result
    assert 512 * MiB < spill_of(result)["peak_bytes"] <= 1536 * MiB


@pytest.mark.skipif(not ON_HARDWARE or not importlib.util.find_spec("cupy"), reason="needs CuPy")
def test_cupy_frees_its_pool_first(machine):
    script = machine.script("""
        import cupy as cp
        cp.ones(300 << 20, "float32")
        kept = [cp.full(64 << 20, n, "float32") for n in range(10)]  # spills
        print([int(array[-1]) for array in kept] == list(range(10)))
    """)
    env = {"CUPY_CACHE_DIR": machine.folder / "tmp"}
    result = machine.run(script, options=SPILL, spec=SMALL, env=env)
    assert (result.status, result.stdout) == (0, "True\n"), result
    assert spill_of(result)["peak_bytes"] < GiB


def test_the_cause_is_of_what_the_program_needed_most_for(machine):
    code = """
    empty(room - 100)
    kept = []
    for _ in range(room // 28):
        kept.append(torch.empty(16 << 20, device="cuda"))  # blamed
    """
    script = machine.script(EMPTY + code)
    result = machine.run(script, options=SPILL, spec=SMALL)
    assert (result.status, len(first_lines(result))) == (0, 1), result
    finding = result.report()["findings"][0]
    assert place(finding) == marked(script) and "kept" in result.stderr, result


@both_allocators
def test_what_fits_without_spilling_fits_at_the_limit(machine, env):
    script = machine.script(EMPTY + "    empty(room - 60)")
    result = machine.run(script, options=["--spill", "--spill-limit=10MiB"], spec=SMALL, env=env)
    assert result.status == 0 and result.report()["ooms"] == [], result


@pytest.mark.simulated_only
def test_what_a_process_has_freed_is_there_for_another(machine):
    script = machine.script("""
        import subprocess, sys
        from driver import *
        use()
        address, size = arguments(1500 * MiB)
        print(alloc(address, size), flush=True)
        check(cuda.cuMemFree_v2(address._obj))
        if len(sys.argv) == 1:
            subprocess.run([sys.executable, __file__, "child"])
    """)
    result = machine.run(script, options=["--spill", "--spill-limit=1.5GiB"], spec="1GiB")
    assert result.stdout == "0\n0\n", result


def test_past_the_limit_the_program_gets_its_usual_error(machine):
    code = """
    kept = []
    while True:
        kept.append(torch.empty(25 << 20, device="cuda"))  # blamed
    """
    script = machine.script(EMPTY + code)
    result = machine.run(script, options=["--spill", "--spill-limit=500MiB"], spec=SMALL)
    assert (result.status, result.full_reports) == (1, 1) and "OutOfMemoryError" in result.stderr
    assert "past its limit of 500 MiB" in " ".join(result.stderr.split())
    assert place(result.report()["ooms"][0]) == marked(script)
    assert 400 * MiB < spill_of(result)["peak_bytes"] <= 500 * MiB


@pytest.mark.simulated_only
def test_the_limit_is_for_the_whole_run_and_a_killed_process_gives_its_share_back(machine):
    script = machine.script("""
        import os, subprocess, sys
        from driver import *
        if len(sys.argv) == 2:
            use(int(sys.argv[1]))
            print(alloc(*arguments(1500 * MiB)), flush=True)
            sys.stdin.read()
            sys.exit()
        def start(gpu):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            child = subprocess.Popen([sys.executable, __file__, gpu], **pipes)
            print(child.stdout.readline(), end="")
            return child
        first, second = start("0"), start("1")
        for child in first, second:
            child.kill(), child.wait()
        start("1").communicate()
    """)
    result = machine.run(script, options=["--spill", "--spill-limit=1.2GiB"], spec="2x1GiB")
    assert result.stdout == "0\n2\n0\n", result


@pytest.mark.simulated_only
def test_the_default_limit_is_half_of_what_is_available(machine):
    script = machine.script("from driver import *\nuse()\nalloc(*arguments(900 * GiB))")
    result = machine.run(script, options=["--spill"])
    said = re.search(r"limit of ([\d.]+) GiB", " ".join(result.stderr.split()))
    total = int(re.search(r"MemTotal: *(\d+)", Path("/proc/meminfo").read_text())[1]) << 10
    assert 0 < float(said[1]) * GiB <= total / 2, result


@both_allocators
def test_a_tensor_that_cannot_be_shared_gets_one_line(machine, env):
    code = """
    for tensor in [empty(room + 100)] * 2:
        try:
            tensor.untyped_storage()._share_cuda_()
        except RuntimeError:
            print("refused")
    """
    result = machine.run(machine.script(EMPTY + code), options=SPILL, spec=SMALL, env=env)
    assert result.stdout == "refused\nrefused\n", result
    assert result.stderr.count("can't be shared with another process") == 1


def test_cuda_malloc_async_is_told_at_its_first_tensor(machine):
    script = machine.script(EMPTY + "    empty(1), empty(2), empty(room + 100)")
    env = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    result = machine.run(script, options=SPILL, spec=SMALL, env=env)
    assert result.status == 1 and "cudaMallocAsync can't spill" in result.own_lines[0], result
    assert result.stderr.count("cudaMallocAsync can't spill") == 1


@pytest.mark.simulated_only
def test_a_driver_without_host_pages(machine):
    result = machine.run(native("fills"), 10, options=SPILL, spec="1GiB,host-pages=off")
    assert "gives no host pages" in result.own_lines[0] and result.stdout == "2\n2\n", result


@pytest.mark.simulated_only
def test_a_reset_frees_what_had_spilled(machine):
    script = machine.script("""
        from driver import *
        for _ in range(3):
            use()
            print(alloc(*arguments(2 * GiB)))
            check(cuda.cuDevicePrimaryCtxReset_v2(0))
    """)
    assert machine.run(script, options=SPILL, spec="1GiB").stdout == "0\n0\n0\n"


@pytest.mark.simulated_only
def test_max_memory_counts_what_is_on_the_host(machine):
    options = [*SPILL, "--max-memory", "2GiB"]
    result = machine.run(native("fills"), 10, options=options, spec="2GiB")
    assert (result.status, result.stdout) == (3, "10\n10\n") and "2.5 GiB" in result.stderr, result


@pytest.mark.simulated_only
def test_an_ordinary_error_offers_it_only_where_the_host_has_room(machine):
    script = machine.script(
        "import sys\nfrom driver import *\nuse()\nalloc(*arguments(int(sys.argv[1])))"
    )
    offers = [
        "gpuwatch run --spill" in machine.run(script, size, spec="1GiB").stderr
        for size in (GiB, 900 * GiB)
    ]
    assert offers == [True, False]


@pytest.mark.simulated_only
def test_top_and_the_page_show_what_is_on_the_host(machine):
    script = machine.script("""
        from driver import *
        use()
        cuda.cuMemGetInfo_v2(byref(room := c_size_t()), byref(c_size_t()))
        print(alloc(*arguments(room.value + 300 * MiB)), flush=True)
        input()
    """)
    env = {"GPUWATCH_SPILL": "1", "GPUWATCH_SPILL_LIMIT": "1GiB"}
    # With the 192 MiB that are left free.
    with machine.start(script, spec="1GiB", env=env) as (process, out):
        assert process.stdout.readline() == "0\n"
        assert "492 MiB has spilled to host memory" in machine.gpuwatch("top", "--once", out).stdout
        assert "Another 492 MiB is in host memory" in machine.gpuwatch("report", out).stdout
        machine.gpuwatch("report", out, "--format", "html", "-o", "page.html")
        assert "492 MiB was in host" in (machine.folder / "page.html").read_text()
        assert machine.report(out)["gpus"][0]["spill"]["by_role"] == {"other": 492 * MiB}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--spill-limit", "1GiB"], "needs --spill"),
        (["--spill", "--spill-limit", "8"], "needs a unit"),
        (["--spill", "--spill-limit", "1,5GiB"], "a comma"),
    ],
)
def test_a_limit_that_means_nothing_is_refused(machine, options, words):
    done = machine.gpuwatch("run", *options, "true")
    assert done.returncode == 125 and words in done.stderr


@pytest.mark.simulated_only
def test_under_the_bare_preload_such_a_limit_is_told_at_the_first_allocation(machine):
    env = {"GPUWATCH_SPILL": "yes", "GPUWATCH_SPILL_LIMIT": "lots"}
    result = machine.preload(native("fills"), 1, env=env)
    assert "'lots' is not a size" in result.own_lines[0] and result.stdout == "1\n1\n", result
