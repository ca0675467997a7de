"""`make test-gpu` itself, rehearsed on the simulated GPU."""

import json
import sys
import zipfile
from pathlib import Path

import pytest
from harness import BUILD, GPUWATCH, ROOT

pytestmark = pytest.mark.simulated_only

RUN = ROOT / "tests/hardware/run"
CASES = """
    import os, signal, pytest
    from conftest import machine

    ROOM = '''
        from driver import *
        use()
        cuda.cuMemGetInfo_v2(byref(room := c_size_t()), byref(c_size_t()))
        print(room.value // MiB)
    '''

    @pytest.mark.parametrize(("spec", "room"), [("4GiB", 4096), ("8GiB,busy0=7GiB", 1024)])
    def test_room(machine, request, spec, room):
        request.node.user_properties.append(("room", room))
        assert int(machine.preload(machine.script(ROOM), spec=spec).stdout) == room - 500

    @pytest.mark.parametrize("spec", ["2x4GiB", "99GiB", "4GiB,mig=2"])
    def test_impossible(machine, spec):
        assert machine.preload("true", spec=spec).status == 0

    def test_failing(machine):
        result = machine.preload(machine.script(ROOM))
        assert result.status == 9

    def test_killed():
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_without_a_gpu_it_says_so(machine):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU")
    done = machine.execute(RUN, BUILD, sys.executable, env={"OUT": machine.folder / "out"})
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "") and "no usable GPU" in line
    assert not (machine.folder / "out").exists()


def test_without_the_binaries_it_names_their_target(machine):
    done = machine.execute(RUN, "nowhere", sys.executable)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "") and "make test-build" in line


def test_gpus_that_were_withheld_are_left_alone(machine):
    command = [GPUWATCH, "simulate", "--write", "/", "2x1GiB", RUN, BUILD, sys.executable]
    done = machine.execute(*command, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert (done.returncode, done.stdout) == (1, "") and "withholds some" in done.stderr


def test_ctrl_c_ends_the_run_though_it_ends_the_ballast_too(machine):
    code = """
        from conftest import machine
        def test_interrupted(machine):
            assert machine.preload("sh", "-c", "kill -INT 0; sleep 5").status == 0
        def test_next():
            assert False
    """
    cases, out = machine.script(code, "test_cases.py"), machine.folder / "out"
    command = [GPUWATCH, "simulate", "--write", "/", "80GiB", RUN, BUILD, sys.executable, cases]
    command.append("-n0")
    # As from a terminal: a background job would inherit SIGINT ignored.
    terminal = {"start_new_session": True, "env": {"OUT": out}}
    done = machine.execute("env", "--default-signal=INT", *command, **terminal)
    assert done.returncode != 0 and "0 failed, 0 skipped, 2 not run" in done.stdout, done.stdout


def test_a_killed_rehearsal_leaves_results_that_say_simulated(machine):
    cases, out = machine.script(CASES, "test_cases.py"), machine.folder / "out"
    simulate = [GPUWATCH, "simulate", "--write", "/", "80GiB,context=500MiB"]
    done = machine.execute(*simulate, RUN, BUILD, sys.executable, cases, "-n0", env={"OUT": out})
    assert "NOT on hardware" in done.stdout
    names = ["answers.json", "failures.zip", "results.json"]
    assert sorted(path.name for path in out.iterdir()) == [f"simulated-{name}" for name in names]

    answers = json.loads((out / "simulated-answers.json").read_text())
    assert (answers["ran_on"], answers["answers"]) == ("simulated", {"room": 1024})
    results = json.loads((out / "simulated-results.json").read_text())
    tests = {name.split("::")[-1]: test for name, test in results["tests"].items()}
    assert results["ran_on"] == "simulated"
    assert results["counts"] == {"passed": 3, "failed": 1, "skipped": 3, "not run": 1}, tests
    assert "needs 2 GPUs" in tests["test_impossible[2x4GiB]"]["detail"]
    assert "gpuwatch: used GPU 0" in tests["test_failing"]["detail"]
    with zipfile.ZipFile(out / "simulated-failures.zip") as archive:
        archive.extractall(machine.folder / "kept")
    assert len(machine.report("kept/test_failing0/out1")["processes"]) == 1


def test_scripts_import_side_by_side_and_then_have_the_card_in_turn(machine):
    code = """
        import json, pytest
        from conftest import machine

        @pytest.mark.parametrize("room", [1024, 2048, 3072])
        def test_turn(machine, request, room):
            result = machine.preload(machine.script('''
                import json, time
                from driver import *
                began = time.time()
                use()
                time.sleep(0.5)
                cuda.cuMemGetInfo_v2(byref(room := c_size_t()), byref(c_size_t()))
                print(json.dumps([began, time.time(), room.value // MiB]))
            '''), spec=f"{room}MiB")
            request.node.user_properties.append((str(room), json.loads(result.stdout)))
    """
    cases, out = machine.script(code, "test_cases.py"), machine.folder / "out"
    simulate = [GPUWATCH, "simulate", "--write", "/", "80GiB,context=500MiB"]
    done = machine.execute(*simulate, RUN, BUILD, sys.executable, cases, "-n3", env={"OUT": out})
    assert done.returncode == 0, done.stdout
    answers = json.loads((out / "simulated-answers.json").read_text())["answers"]
    assert {int(room) - free for room, (_, _, free) in answers.items()} == {500}
    first, second, third = sorted(answers.values())
    assert first[1] < second[0] and second[1] < third[0]


@pytest.mark.long
def test_all_that_it_needs_packs_into_64_mib(machine):
    done = machine.execute(ROOT / "tests/hardware/pack", BUILD, "packed.tar")
    assert done.returncode == 0, done.stderr
    machine.execute("tar", "xzf", "packed.tar.gz", check=True)
    command = ["build/gpuwatch", "simulate", "--write", "/", "80GiB", "make", "test-gpu"]
    flags = [
        f"PYTHON={sys.executable}",
        "PYTEST_FLAGS=tests/hardware/test_questions.py -k addresses",
    ]
    done = machine.execute(*command, *flags, env={"OUT": machine.folder / "out"})
    assert "2 passed, 0 failed" in done.stdout, done.stdout + done.stderr
