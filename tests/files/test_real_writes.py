"""--write opens only what it names, and never costs the user the only copy of a file."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

import pytest
from harness import GPUWATCH
from layered import add, simulate, tree

pytestmark = pytest.mark.simulated_only

DESTROYER = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    const int file = open(words[i], O_WRONLY);
    printf("%d%d%d ", write(file, "0", 1) < 0, truncate(words[i], 1) < 0, unlink(words[i]) < 0);
  }
}
"""


@pytest.mark.parametrize(
    "move",
    [
        "subprocess.run(['mv', 'out/old.log', 'out/run', 'archive/'], check=True)",
        "shutil.move('out/old.log', 'archive'), shutil.move('out/run', 'archive')",
    ],
)
def test_a_move_out_of_a_real_folder_keeps_the_real_files(machine, work, move):
    add(work, "out/old.log", "out/run/best.pt", "archive/older.log")
    code = f"""
        {move}
        assert os.listdir("out") == [] and open("archive/old.log").read() == "real out/old.log"
        save("out/old.log"), save("out/new.log", b"new"), save("archive/run/best.pt")
        shutil.rmtree("archive")
    """
    done = simulate(machine, work, code, "run", ["--write", "out/"])
    assert {str(p.relative_to(work)): p.read_text() for p in work.rglob("*.*")} == {
        "out/new.log": "new",
        **{
            name: f"real {name}" for name in ["out/old.log", "out/run/best.pt", "archive/older.log"]
        },
    }
    assert "old.log to where --write doesn't reach" in done.stderr


@pytest.mark.parametrize("launcher", ["run", "simulate"])
@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    "how",
    [
        "save('junit.xml', b'new')",
        "os.replace(save('part', b'new'), 'junit.xml')",
        "os.system('rm -f junit.xml'), save('junit.xml', b'new', 'xb')",
        "os.system('mv junit.xml old.xml; printf new | tee -a junit.xml')",
    ],
)
def test_a_named_file_is_real_as_soon_as_it_is_written(machine, work, launcher, exists, how):
    add(work, *["junit.xml"] * exists)
    code = f"""
        assert os.path.exists("junit.xml") == {exists} == bool(os.listdir())
        {how}
        real = libc.syscall(2, b"junit.xml", os.O_RDONLY)
        assert os.read(real, 9) == open("junit.xml", "rb").read() == b"new"
    """
    simulate(machine, work, code, launcher, ["--write", "junit.xml"])
    assert {path.name: path.read_text() for path in work.iterdir()} == {"junit.xml": "new"}


def test_a_named_file_that_is_never_written_is_not_left_behind(machine, work):
    words = ["simulate", "--write", "junit.xml", "t4", "true"]
    done = machine.gpuwatch(*words, cwd=work, env={"GPUWATCH_OUT": "captures"})
    assert (done.returncode, done.stderr, list(work.iterdir())) == (0, "", [])


def test_a_static_program_can_change_nothing_beside_what_is_opened(machine, work):
    if ctypes.CDLL(None).syscall(444, None, 0, 1) < 3:
        pytest.skip("this kernel's Landlock is too old, or missing")
    destroy = machine.folder / "destroy"
    subprocess.run(
        ["cc", "-static", "-xc", "-o", destroy, "-"], input=DESTROYER.encode(), check=True
    )
    add(work, "best.pt", "deep/best.pt", "old.xml")
    in_memory = Path(f"/dev/shm/gpuwatch-test-{os.getpid()}-{time.time_ns()}")
    in_memory.write_text("real")
    before = {path: facts for path, facts in tree(work).items() if path != work}
    try:
        options = ["--write", "junit.xml", "--write", "old.xml", "t4"]
        words = [GPUWATCH, "simulate", *options, destroy, "best.pt", "deep/best.pt", in_memory]
        done = machine.execute(*words, cwd=work, env={"GPUWATCH_OUT": "captures"})
        assert (done.stdout, in_memory.read_text()) == ("111 " * 3, "real")
    finally:
        in_memory.unlink(missing_ok=True)
    assert {path: tree(work)[path] for path in before} == before


def test_semaphores_are_the_run_s_own(machine, work):
    code = """
        import multiprocessing
        def release(turn):
            turn.release()
        if __name__ == "__main__":
            spawning = multiprocessing.get_context("spawn")
            turn = spawning.Semaphore(0)
            assert libc.syscall(21, b"/dev/shm/sem." + turn._semlock.name[1:].encode(), 0) == -1
            spawning.Process(target=release, args=[turn]).start()
            assert turn.acquire(timeout=60)
    """
    simulate(machine, work, code)


@pytest.mark.parametrize("name", ["results", "results.v2"])
def test_a_folder_that_is_named_without_a_slash(machine, work, name):
    add(work, "data.csv")
    script = f"mkdir {name}; mv data.csv {name}; echo 1 > {name}/1.pt; ln -s 1.pt {name}/latest"
    machine.gpuwatch("simulate", "--write", name, "t4", "sh", "-c", script, cwd=work, check=True)
    found = {path.name: path.read_text() for path in (work / name).iterdir()}
    assert found == {"data.csv": "real data.csv", "1.pt": "1\n", "latest": "1\n"}
    assert (work / "data.csv").exists()
