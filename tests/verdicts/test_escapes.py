"""No check passes while a process uses a GPU out of the hooks' sight."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, GPUWATCH, LIBRARY, ON_HARDWARE, native

pytestmark = pytest.mark.shares_gpu
simulated_only = pytest.mark.simulated_only

TWO = "2x16GiB"
PROGRAM, PLUGIN = native("escapes"), native("escapes.so")
NO_GPU, EXPECT_0, EXPECT_1 = ["--no-gpu"], ["--expect-gpu", "0"], ["--expect-gpu", "1"]
both_checks = pytest.mark.parametrize("check", [NO_GPU, EXPECT_1], ids=["no-gpu", "expect-gpu"])
OURS = [f"-uGPUWATCH_{name}" for name in ["RUN", "OUT", "NO_GPU", "EXPECT_GPU", "STOP"]]
ESCAPES = {
    "variables": (["env", *OURS, PROGRAM, "use"], "without gpuwatch's variables"),
    "preload": (["env", "-uLD_PRELOAD", PROGRAM, "use"], "ran without the library"),
    "deepbind": ([PROGRAM, "deepbind"], "RTLD_DEEPBIND"),
}
each_escape = pytest.mark.parametrize(("start", "reason"), ESCAPES.values(), ids=ESCAPES)
AS_HARDWARE = {} if ON_HARDWARE else {"LD_PRELOAD": native("as_hardware.so")}


def gpus_for(check):
    return TWO if check == EXPECT_1 else "16GiB"


def after_fair_use(check, *command):
    """A shell runs the command as a child, after any use of a GPU that the check needs."""
    first = f"{PROGRAM} use {PLUGIN} 1 > /dev/null; " if check == EXPECT_1 else ""
    return ["sh", "-c", first + '"$@"; true', "sh", *command]


def verdict(result):
    return result.status, result.own_lines[-1]


@both_checks
@each_escape
@simulated_only
def test_the_simulated_gpu_remembers_a_process_that_has_ended(machine, check, start, reason):
    command = after_fair_use(check, *start, PLUGIN, 0)
    result = machine.run(*command, options=check, spec=TWO)
    assert (result.status, result.stdout) == (3, "GPU\n"), result
    assert "used nvidia-smi's GPU 0, according to the simulated GPU" in result.own_lines[-1]
    assert reason in result.own_lines[-2]


@both_checks
@each_escape
def test_on_hardware_a_brief_use_never_passes(machine, check, start, reason):
    command = after_fair_use(check, *start, PLUGIN, 0, "release")
    result = machine.run(*command, options=check, spec=gpus_for(check), env=AS_HARDWARE)
    assert result.status in (3, 4) and result.stdout == "GPU\n", result
    assert reason in result.stderr and "simulated" not in result.stderr


@both_checks
@each_escape
@pytest.mark.parametrize(
    ("env", "witness"),
    [pytest.param({}, "the simulated GPU", marks=simulated_only), (AS_HARDWARE, "NVML")],
)
def test_stop_ends_a_process_that_only_a_witness_sees(machine, check, start, reason, env, witness):
    result = machine.run(
        *start, PLUGIN, 0, "hold", options=[*check, "--stop"], spec=gpus_for(check), env=env
    )
    assert result.status == 3 and result.own_lines[-1].endswith(f"according to {witness}"), result


@both_checks
def test_on_hardware_the_driver_is_asked_at_exit(machine, check):
    spec = gpus_for(check) if ON_HARDWARE else f"{TWO},pids=hidden"
    result = machine.run(PROGRAM, "deepbind", PLUGIN, 0, options=check, spec=spec, env=AS_HARDWARE)
    # A real machine's NVML may see the process first.
    witness = "" if ON_HARDWARE else "the driver"
    assert result.status == 3 and f"GPU 0, according to {witness}" in result.own_lines[-1], result


def test_a_plugin_that_keeps_the_rule_passes(machine):
    assert machine.run(PROGRAM, "deepbind", PLUGIN, -1, options=NO_GPU).status == 0
    assert machine.run(PROGRAM, "deepbind", PLUGIN, 1, options=EXPECT_1, spec=TWO).status == 0


@simulated_only
def test_the_accounts_need_no_exit_handler_and_count_a_failed_attempt(machine):
    assert machine.run(PROGRAM, "deepbind", PLUGIN, 0, "vanish", options=NO_GPU).status == 3
    full = machine.run(PROGRAM, "deepbind", PLUGIN, 0, options=NO_GPU, spec="1GiB,busy0=900MiB")
    assert (full.status, full.stdout) == (3, "CPU\n") and "tried to use" in full.own_lines[-1]


@pytest.mark.parametrize("env", [{}, AS_HARDWARE], ids=["simulated", "hardware"])
@simulated_only
def test_a_neighbour_on_the_gpu_is_not_blamed(machine, env):
    line = f"""
        (while [ ! -e began ]; do sleep 0.01; done; exec {PROGRAM} use {PLUGIN} 0 hold > held) &
        {GPUWATCH} run --no-gpu sh -c '
            touch began; until [ -s held ]; do sleep 0.1; done; sleep 0.3'
        status=$?; kill $!; cat held; exit $status
    """
    done = machine.gpuwatch("simulate", "16GiB", "sh", "-c", line, env=env)
    assert (done.returncode, done.stdout) == (0, "GPU\n"), done.stderr


@pytest.mark.parametrize(
    ("listed", "size", "status"),
    [("graphics", 1 << 20, 0), ("compute", 0, 0), ("compute", 1 << 20, 3), ("compute", -1, 3)],
    ids=["a renderer", "a peer", "a user", "a user of unknown size"],
)
@simulated_only
def test_nvml_is_a_witness_only_of_cuda_s_memory(machine, listed, size, status):
    script = machine.script(f"""
        import ctypes, os, pathlib, time
        ctypes.CDLL("{BUILD}/gpuwatch-simgpu/libcuda.so.1")
        pathlib.Path("listed").write_text(f"{listed} {{os.getpid()}} {size % (1 << 64)}")
        for _ in range(15 if {status} == 0 else 3000):
            time.sleep(0.04)
    """)
    env = {"LD_LIBRARY_PATH": native("listed")}
    result = machine.run(script, options=[*NO_GPU, "--stop"], spec=None, env=env)
    assert result.status == status, result
    assert ("according to NVML" in result.stderr) == (status == 3)


@pytest.fixture
def public():
    """A copy of the build that another user can run, and write beside."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        for file in [GPUWATCH, LIBRARY, PROGRAM, PLUGIN]:
            shutil.copy(file, folder)
        shutil.copytree(BUILD / "gpuwatch-simgpu", folder / "gpuwatch-simgpu")
        shutil.copytree(BUILD / "gpuwatch-libs", folder / "gpuwatch-libs")
        folder.chmod(0o1777)
        yield folder


def as_nobody(machine, public, options, ordinal, share_gpu):
    """The simulated GPU is its owner's alone, unless it is shared as a real one is."""
    share = f"mv $GPUWATCH_SIMULATED {public}/gpu; chmod 666 {public}/gpu; "
    line = f"{share} export GPUWATCH_SIMULATED={public}/gpu; " * share_gpu + 'exec "$@"'
    program = [public / "escapes", "use", public / "escapes.so", ordinal]
    command = [public / "gpuwatch", "run", *options, "setpriv", "--reuid=65534", *program]
    return machine.execute(
        public / "gpuwatch", "simulate", "--write", public, TWO, "sh", "-c", line, "sh", *command
    )


@pytest.mark.needs_root
@both_checks
@pytest.mark.parametrize(
    ("share_gpu", "status", "stdout"), [(True, 3, "GPU\n"), (False, 4, "CPU\n")]
)
@simulated_only
def test_a_change_of_user(machine, public, check, share_gpu, status, stdout):
    done = as_nobody(machine, public, check, 0, share_gpu)
    assert (done.returncode, done.stdout) == (status, stdout), done.stderr
    assert "setpriv changed to a user who can't use gpuwatch's files" in done.stderr


@pytest.mark.needs_root
@simulated_only
def test_a_new_user_who_can_still_record_may_pass(machine, public):
    done = as_nobody(machine, public, ["--out", public, *EXPECT_1], 1, share_gpu=True)
    assert (done.returncode, done.stdout) == (0, "GPU\n"), done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "execve",
        "execv",
        "execvp",
        "execvpe",
        "execl",
        "execlp",
        "execle",
        "execle-long",
        "fexecve",
        "posix_spawn",
        "posix_spawnp",
        "system",
        "popen",
    ],
)
def test_a_child_without_the_library_is_known_however_short(machine, call):
    assert machine.run(PROGRAM, call, options=NO_GPU).status == 0
    status, line = verdict(machine.run(PROGRAM, call, "bare", options=NO_GPU))
    assert status == 4 and "ran without the library" in line


@pytest.mark.parametrize("change", ["-uGPUWATCH_SIMULATED", "LD_LIBRARY_PATH=/usr/local/lib"])
@simulated_only
def test_a_child_that_loses_the_simulated_gpu_proves_nothing(machine, change):
    result = machine.run("env", change, PROGRAM, "use", PLUGIN, 0, options=NO_GPU)
    assert (result.status, result.stdout) == (4, "CPU\n")
    assert "can't find the simulated GPU" in result.own_lines[-1]


def test_what_starts_no_unwatched_program_raises_no_doubt(machine):
    script = machine.script("""
        import ctypes.util, os, subprocess
        assert ctypes.util.find_library("m")
        os.setuid(os.getuid())
        subprocess.run(["env", "A=1", "true"], check=True)
        try:
            subprocess.run(["no-such-program"], env={})
        except FileNotFoundError:
            pass
    """)
    result = machine.run(script, options=NO_GPU)
    assert result.status == 0, result


def test_a_static_child_of_any_thread_is_found(machine):
    script = machine.script(f"""
        import subprocess, threading
        threading.Thread(target=subprocess.run, args=[["{native("static_sleep")}", "wait"]]).start()
    """)
    status, line = verdict(machine.run(sys.executable, script, options=NO_GPU))
    assert status == 4 and "static_sleep ran without the library" in line


@simulated_only
def test_the_shell_s_own_pipeline_is_not_the_command_s_child(machine):
    line = f"exec > >(cat); exec {GPUWATCH} run --simulate 16GiB --no-gpu sleep 0.3"
    assert machine.execute("bash", "-c", line).returncode == 0


@pytest.mark.parametrize(
    ("command", "spec"),
    [
        (["true"], "16GiB"),
        ([PROGRAM, "use", PLUGIN, -1], "16GiB"),
        pytest.param([PROGRAM, "use", PLUGIN, 0], "1GiB,busy0=900MiB", marks=simulated_only),
    ],
    ids=["no CUDA", "only started CUDA", "no room for a context"],
)
def test_expect_gpu_proves_nothing_of_a_program_on_the_cpu(machine, command, spec):
    status, line = verdict(machine.run(*command, options=EXPECT_0, spec=spec))
    assert status == 4 and "could prove nothing: no GPU was used" in line


def test_expect_gpu_keeps_the_status_of_a_command_that_failed(machine):
    assert machine.run("sh", "-c", "exit 9", options=EXPECT_0).status == 9
