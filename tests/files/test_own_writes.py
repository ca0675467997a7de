"""A simulated run sees its own writes, by whichever call and in whichever process."""

import contextlib
import fcntl
import os
import sqlite3
import subprocess
import sys

import pytest
from harness import MiB
from layered import add, simulate, started, tree

pytestmark = pytest.mark.simulated_only


def test_a_forked_worker_writes_to_a_large_mapping(machine, work):
    (work / "results.bin").write_bytes(bytes(4 * MiB))
    code = """
        import multiprocessing, numpy
        results = numpy.memmap("results.bin")
        worker = multiprocessing.get_context("fork").Process(target=results.fill, args=[7])
        worker.start(), worker.join()
        assert results.min() == numpy.fromfile("results.bin", "uint8").min() == 7
    """
    simulate(machine, work, code)
    assert (work / "results.bin").read_bytes() == bytes(4 * MiB)


def make_database(path, journal):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(f"pragma journal_mode={journal}")
        database.execute("create table runs(row)")
        database.execute("create index by_row on runs(row)")
        database.execute("begin")
        database.executemany("insert into runs values (randomblob(?))", [[500]] * 4000)
        database.execute("commit")


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_an_open_database_sees_a_child_s_commit(machine, work, journal):
    make_database(work / "runs.db", journal)
    before = tree(work)
    code = """
        import sqlite3
        database = sqlite3.connect("runs.db", isolation_level=None)
        count = lambda: database.execute("select count(*) from runs").fetchone()[0]
        add = "import sqlite3; sqlite3.connect('runs.db', isolation_level=None).executescript(\
            'insert into runs values (1); pragma wal_checkpoint(truncate)')"
        assert count() == 4000
        subprocess.run([sys.executable, "-c", add], check=True)
        assert count() == 4001
    """
    simulate(machine, work, code)
    assert tree(work) == before


WRITER = """
import select, sqlite3, sys
database = sqlite3.connect("runs.db", isolation_level=None)
database.executescript("pragma synchronous=off; pragma wal_autocheckpoint=20")
print(flush=True)
while not select.select([sys.stdin], [], [], 0.0005)[0]:
    database.execute("update runs set row = randomblob(500) where rowid = abs(random()) % 4000")
"""


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_a_database_is_whole_beside_a_busy_writer(machine, work, journal, mode):
    make_database(work / "runs.db", journal)
    code = f"""
        import sqlite3
        database = sqlite3.connect("file:runs.db?mode={mode}", uri=True)
        for _ in range(2):
            time.sleep(0.05)
            assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": work}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        writer.stdout.readline()
        for _ in range(3):
            simulate(machine, work, code)
        writer.communicate(b"stop")
    assert writer.returncode == 0


@pytest.mark.parametrize("flags", ["O_RDONLY", "O_RDWR"])
@pytest.mark.parametrize("name", ["small", "large", "folder"])
def test_a_lock_holds_within_the_run_and_shuts_no_other_job_out(machine, work, name, flags):
    add(work, "small", "folder/file")
    (work / "large").write_bytes(bytes(2 * MiB))
    code = f"""
        import fcntl
        name = {name!r}
        is_file = os.path.isfile(name)
        fcntl.flock(os.open(name, os.{flags} if is_file else os.O_RDONLY), fcntl.LOCK_EX)
        save(name if is_file else name + "/file", b"0", "ab")
        assert subprocess.run(["flock", "--nonblock", name, "true"]).returncode == 1
        print("saved", flush=True), time.sleep(60)
    """
    with started(machine, work, code, "simulate"):
        real = os.open(work / name, os.O_RDONLY)
        fcntl.flock(real, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(real)


def test_a_shared_lock_copies_no_data_set(machine, work):
    (work / "data.h5").write_bytes(b"1" * 2 * MiB)
    code = """
        import fcntl
        fcntl.flock(file := open("data.h5"), fcntl.LOCK_SH)
        print("saved", flush=True), time.sleep(60)
    """
    with started(machine, work, code, "simulate"), (work / "data.h5").open() as real:
        fcntl.flock(real, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert not list(machine.folder.glob("tmp/**/data.h5"))


def test_a_folder_s_time_changes_only_as_it_really_would(machine, work):
    code = """
        save("runs/1/log", b"0", "ab"), save("runs/2/deep/log", b"0", "r+b")
        os.chmod("runs/3", 0o700), os.rename("runs/4", "runs/moved"), save("runs/5/new")
        print({name: os.stat(f"runs/{name}").st_mtime < 99 for name in sorted(os.listdir("runs"))})
    """
    shown = []
    for folder, options in [("plain", ["--write", work]), ("layered", [])]:
        add(work / folder / "runs", "1/log", "2/deep/log", "3/log", "4/log", "5/log")
        for path in (work / folder).glob("runs/*"):
            os.utime(path, (9, 9))
        shown.append(simulate(machine, work / folder, code, "run", options).stdout)
    assert shown == ["{'1': True, '2': True, '3': True, '5': False, 'moved': True}\n"] * 2


WALK = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int show(const char* path, const struct stat* status, int kind, struct FTW* place) {
  struct statx extended;
  const long found = syscall(SYS_statx, AT_FDCWD, path, 0, STATX_SIZE, &extended);
  printf("%s %d %d %d %ld %ld\n", path, kind, place->base, place->level, found,
         kind == FTW_F && found == 0 ? status->st_size + (long)extended.stx_size : 0);
  return 0;
}
int main(int count, char** words) { return nftw("top/", show, 9, atoi(words[1])); }
"""


def test_nftw_and_a_bare_statx_see_what_libc_s_own_would(machine, work):
    walk = machine.folder / "walk"
    subprocess.run(["cc", "-xc", "-o", walk, "-"], input=WALK, text=True, check=True)
    changes = "mkdir top/new; echo 1 > top/new/a; echo 1 >> top/old/b; rm top/c; ln -s gone top/d"
    # The flags are FTW_PHYS, FTW_CHDIR and FTW_DEPTH.
    script = f"{changes}; for flags in 0 1 5 9; do {walk} $flags | sort; done"
    for name in ["plain", "layered"]:
        add(work / name, "top/old/b", "top/c")
    expected = machine.execute("sh", "-c", script, cwd=work / "plain").stdout
    seen = machine.gpuwatch("simulate", "t4", "sh", "-c", script, cwd=work / "layered").stdout
    assert seen == expected and "top/new/a 0 8 2 0 4" in seen


@pytest.mark.parametrize("forbidden", ["", "1"])
def test_an_installed_package_is_compiled_once_for_all_runs(machine, work, forbidden):
    (installed := work / "site-packages").mkdir()
    (installed / "package.py").touch()
    (work / "own.py").touch()
    code = (
        "import sys; sys.addaudithook(lambda what, how: what == 'compile' and print(how[1]))\n"
        "import package, own; print(sys.dont_write_bytecode)"
    )
    env = {"PYTHONPATH": f"{installed}:{work}", "PYTHONDONTWRITEBYTECODE": forbidden}
    before = tree(work)
    first, second = (
        machine.gpuwatch("simulate", "1GiB", sys.executable, "-c", code, env=env).stdout.split()
        for _ in range(2)
    )
    assert first == [str(installed / "package.py"), *second]
    assert second == [str(work / "own.py"), str(bool(forbidden))] and tree(work) == before
