"""`run --max-memory` and `diff --max-growth`. The expected sizes are the programs' own."""

import json
import sys
from pathlib import Path

import pytest
from harness import ON_HARDWARE, ROOT, GiB, MiB, marked, native, place

HOLDS = """
    import sys
    from driver import *
    use()
    alloc(*arguments(100 * MiB))
    for size in sys.argv[1:]:
        alloc(*(block := arguments(int(size) * MiB)))  # blamed
        free(block)
"""
# Each worker takes 300 MiB, with the others or after them, and ends in its own way.
WORKERS = """
    import multiprocessing, os, signal, sys, time
    from driver import *
    order, ending, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    def work(rank, barrier):
        use(rank if order == "apart" else 0)
        alloc(*arguments(300 * MiB))  # blamed
        barrier.wait()
        time.sleep(0.03)
        {"exit": ctypes.CDLL(None).exit, "_exit": os._exit}.get(ending, signal.raise_signal)(
            signal.SIGKILL if ending == "kill" else 0
        )
    forking = multiprocessing.get_context("fork")
    barrier = forking.Barrier(1 if order == "in turn" else count)
    workers = [forking.Process(target=work, args=(rank, barrier)) for rank in range(count)]
    for worker in workers:
        worker.start()
        if order == "in turn":
            worker.join()
"""


def limited(machine, limit, *command, **options):
    return machine.run(*command, options=["--max-memory", limit], **options)


def test_a_peak_over_the_limit_fails_and_names_its_lines(machine):
    script = machine.script(HOLDS)
    over = limited(machine, "600MiB", script, 200, 700, 300)
    assert over.status == 3, over
    assert "peaked at 800 MiB, which is 200 MiB over the limit of 600 MiB" in over.own_lines[-1]
    assert f"700 MiB  train.py:{marked(script)[1]}  alloc(" in over.stderr
    within = limited(machine, "800MiB", script, 200, 700, 300)
    assert within.status == 0 and "passed" in within.own_lines[-1], within
    assert limited(machine, f"{800 * MiB - 1}B", script, 700).status == 3


@pytest.mark.simulated_only
def test_the_peak_is_pytorch_s_own_figure_for_what_it_reserved(machine):
    script = machine.script("""
        import torch
        torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
        kept = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
        print(torch.cuda.max_memory_reserved())
    """)
    command = ["--simulate", "t4", "--max-memory", "2.5 GB", sys.executable, script]
    done = machine.gpuwatch("run", *command)
    assert (done.returncode, int(done.stdout)) == (3, 3 * GiB), done.stderr
    for words in ["peaked at 3.0 GiB", "2.0 GiB  train.py:3", "1.0 GiB  PyTorch's cache"]:
        assert words in done.stderr


@pytest.mark.parametrize("ending", ["exit", "_exit", "kill"])
def test_processes_add_up_only_while_they_hold_memory_together(machine, ending):
    script = machine.script(WORKERS)
    together = limited(machine, "500MiB", script, "together", ending, 2)
    assert together.status == 3 and "600 MiB in 2 processes" in together.stderr, together
    assert together.stderr.count(f"300 MiB  train.py:{marked(script)[1]}") == 2
    in_turn = limited(machine, "500MiB", script, "in turn", ending, 3)
    assert in_turn.status == 0 and "peaked at 300 MiB" in in_turn.stderr, in_turn


@pytest.mark.simulated_only
def test_a_large_job_adds_up_too(machine):
    result = limited(
        machine, "5GiB", machine.script(WORKERS), "together", "_exit", 18, spec="32GiB"
    )
    assert result.status == 3 and "5.3 GiB in 18 processes" in result.stderr, result


def test_each_gpu_has_the_limit_to_itself(machine):
    script = machine.script(WORKERS)
    assert limited(machine, "300MiB", script, "apart", "exit", 2, spec="2x4GiB").status == 0


@pytest.mark.simulated_only
@pytest.mark.parametrize(("freed", "status"), [(False, 3), (True, 0)])
def test_an_overlap_is_judged_after_the_recent_changes_have_forgotten_it(machine, freed, status):
    script = machine.script(f"""
        import subprocess, sys, time
        from driver import *
        use()
        alloc(*(block := arguments(300 * MiB)))
        if sys.argv[1:]:
            sys.exit()
        if {freed}:
            free(block)
            for _ in range(1000):
                alloc(*(small := arguments(MiB))), free(small)
        subprocess.run([sys.executable, __file__, "child"])
        for _ in range(35_000):
            alloc(*(small := arguments(MiB))), free(small)
    """)
    result = limited(machine, "500MiB", script)
    assert result.status == status, result


def test_the_variable_does_what_the_option_does_but_needs_run(machine):
    script, env = machine.script(HOLDS), {"GPUWATCH_MAX_MEMORY": "1MiB"}
    assert machine.run(script, env=env).status == 3
    assert limited(machine, "1GiB", script, env=env).status == 0
    assert "is checked only by gpuwatch run" in machine.preload(script, env=env).stderr


def test_the_command_s_own_failure_comes_first(machine):
    result = limited(machine, "1MiB", machine.script(HOLDS + "    sys.exit(7)"))
    assert result.status == 7 and "--max-memory failed" in result.own_lines[-1], result


def test_it_goes_with_the_check_of_the_gpu(machine):
    script = machine.script(HOLDS)
    for limit, status in [("1GiB", 0), ("1MiB", 3)]:
        result = machine.run(script, options=["--expect-gpu", "0", "--max-memory", limit])
        assert result.status == status and "--expect-gpu passed" in result.stderr, result


def test_a_run_that_could_not_have_failed_proves_nothing(machine):
    assert limited(machine, "1GiB", "true").status == 0
    assert limited(machine, "1GiB", "true", env={"CUDA_VISIBLE_DEVICES": ""}).status == 4
    assert limited(machine, "1GiB", native("static_sleep")).status == 4
    if not ON_HARDWARE and not Path("/dev/nvidiactl").exists():
        result = limited(machine, "1GiB", "true", spec=None)
        assert result.status == 4 and "--simulate" in result.stderr, result


@pytest.mark.parametrize("typed", ["2GiB", "2 gb", "2G", " 2.0GiB\r", "2048MiB", "2147483648B"])
def test_sizes_are_read_as_people_type_them(machine, typed):
    result = limited(machine, typed, machine.script(HOLDS))
    assert result.status == 0 and "within the limit of 2.0 GiB" in result.stderr, result


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("2", "needs a unit"),
        ("", "not a size"),
        ("-1G", "not a size"),
        ("1,5GB", "comma"),
        ("80%", "unit"),
    ],
)
def test_a_bad_size_is_refused_before_the_command_runs(machine, typed, why):
    done = machine.gpuwatch("run", "--max-memory", typed, "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "--max-memory" in done.stderr and why in done.stderr


def test_growth_has_a_limit_in_bytes_or_in_percent(machine):
    script = machine.script(HOLDS)
    before, after = (machine.preload(script, size).out for size in (300, 400))
    for limit, status in [("100MiB", 0), ("99 MB", 3), ("0", 3), ("25%", 0), ("24.9 %", 3)]:
        done = machine.gpuwatch("diff", before, after, "--max-growth", limit)
        assert done.returncode == status, done.stdout + done.stderr
        assert "from 400 MiB to 500 MiB" in done.stdout.splitlines()[-1]
    assert machine.gpuwatch("diff", after, before, "--max-growth", "0").returncode == 0
    assert machine.gpuwatch("diff", before, after).returncode == 0
    for typed in ["10", "ten%", "-5%", "nan%"]:
        assert machine.gpuwatch("diff", before, after, "--max-growth", typed).returncode == 2


def test_growth_on_the_lesser_gpu_counts(machine):
    script = machine.script("""
        import sys
        from driver import *
        for ordinal, size in enumerate(sys.argv[1:]):
            use(ordinal)
            alloc(*arguments(int(size) * MiB))
    """)
    old, swapped, grown = (
        machine.preload(script, *sizes, spec="2x4GiB").out
        for sizes in [(900, 100), (100, 900), (900, 500)]
    )
    assert machine.gpuwatch("diff", old, swapped, "--max-growth", "0").returncode == 0
    assert machine.gpuwatch("diff", old, grown, "--max-growth", "300MiB").returncode == 3


def test_a_later_run_that_died_early_has_not_passed(machine):
    before = machine.preload(machine.script(HOLDS), 300).out
    after = machine.preload(machine.script(HOLDS + "    check(alloc(*arguments(999 * GiB)))")).out
    done = machine.gpuwatch("diff", before, after, "--max-growth", "10%")
    assert done.returncode == 4 and "ran out of memory" in done.stdout.splitlines()[-1]


def test_the_diff_as_json(machine):
    before = machine.preload(machine.script(HOLDS), 300).out
    moved = machine.script("    # Its lines have moved.\n" + HOLDS)
    after = machine.preload(moved, 400).out
    done = machine.gpuwatch("diff", before, after, "--format", "JSON", "--max-growth", "10%")
    diff = json.loads(done.stdout)
    assert (done.returncode, diff["result"], diff["max_growth_bytes"]) == (3, "failed", 40 * MiB)
    assert [diff[side]["peak_bytes"] for side in ("before", "after")] == [400 * MiB, 500 * MiB]
    grown, same = diff["lines"]
    assert (place(grown), diff["growth_bytes"]) == (marked(moved), 100 * MiB)
    assert (grown["before_bytes"], grown["after_bytes"]) == (300 * MiB, 400 * MiB)
    assert same["before_bytes"] == same["after_bytes"] == 100 * MiB
    schema = json.loads((ROOT / "docs/diff.schema.json").read_text())
    pytest.importorskip("jsonschema").validate(diff, schema)


@pytest.mark.parametrize(
    ("ending", "says"),
    [
        ("os._exit(1)", "failed, with status 1"),
        ("os.kill(os.getpid(), 9)", "killed"),
        ("alloc(*arguments(999 * GiB))", "ran out of memory"),
        ("os._exit(0)", "passed"),
    ],
)
def test_a_later_run_with_a_worker_that_was_cut_short(machine, ending, says):
    before = machine.preload(machine.script(HOLDS), 300).out
    worker = machine.script(f"{HOLDS}    import os; {ending}", "worker.py")
    first = machine.script(HOLDS)
    after = machine.run("sh", "-c", f"{sys.executable} {first}; {sys.executable} {worker}; true")
    done = machine.gpuwatch("diff", before, after.out, "--max-growth", "10%")
    assert done.returncode == 4 * (says != "passed") and says in done.stdout.splitlines()[-1]


def test_a_later_run_whose_command_failed_outside_any_capture(machine):
    script = machine.script(HOLDS)
    after = machine.run("sh", "-c", f"{sys.executable} {script}; exit 1").out
    done = machine.gpuwatch("diff", machine.preload(script).out, after, "--max-growth", "10%")
    assert done.returncode == 4 and "failed, with status 1" in done.stdout


MODEL = """
    import torch
    model, x = torch.nn.Linear(4096, 4096, device="cuda"), torch.ones(8192, 4096, device="cuda")
    loss = model(x).mean()
"""
KEPT_ROWS = "x[model(x)[:, 0] > 0].repeat(16, 1)"


@pytest.mark.simulated_only
@pytest.mark.parametrize(
    ("code", "status", "says"),
    [
        ("print(loss.item())", 0, "passed"),
        ("if loss.item() > 0: loss.backward()", 4, "train.py:4 chooses by a made-up result"),
        ("for _ in range(3):\n        if loss.item() > 0: loss.backward()", 4, "never ran"),
        (
            "for _ in [1]:\n        if loss.item() == 0: continue\n        loss.backward()",
            4,
            "never ran",
        ),
        ("loss.backward() if loss.item() > 0 else None", 4, "never ran"),
        (
            "def learn(value):\n        if value > 0: loss.backward()\n    learn(loss.item())",
            4,
            "never ran",
        ),
        ("if loss.item() < 1: loss.backward()", 0, "passed"),
        ("for _ in range(3):\n        if torch.isnan(loss): break", 0, "passed"),
        ("for _ in range(3):\n        if loss < 1: break", 4, "ended on a made-up result"),
        (KEPT_ROWS, 4, "train.py:4 depends on made-up results"),
        (f"x.repeat(16, 1), {KEPT_ROWS}", 3, "failed"),
        ("x[model(x)[:, 0] > 0]", 0, "passed"),
    ],
)
def test_a_made_up_result_never_decides_a_budget(machine, code, status, says):
    script = machine.script(f"{MODEL}    {code}")
    done = machine.gpuwatch(
        "run", "--simulate", "t4", "--max-memory", "2GiB", sys.executable, script
    )
    assert done.returncode == status and says in done.stderr.splitlines()[-1], done.stderr
