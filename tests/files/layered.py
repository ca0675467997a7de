"""What the tests of the private layer share."""

import contextlib
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import GPUWATCH

LAUNCHERS = {
    "run": ["run", "--simulate", "16GiB"],
    "simulate": ["simulate", "16GiB"],
    "fit": ["fit", "--gpu", "h200", "--show-output"],
}
PRELUDE = """
import ctypes, mmap, os, pathlib, shutil, signal, socket, subprocess, sys, tempfile, time
from driver import *

libc = ctypes.CDLL(None)
libc.fopen.restype = c_void_p

def made_up():
    use()
    block, result = arguments(64), ctypes.create_string_buffer(64)
    check(alloc(*block))
    check(cuda.cuMemcpyDtoH_v2(result, block[0]._obj, c_size_t(64)))
    return result.raw

def save(path, data=bytes(64), mode="wb"):
    with open(path, mode) as file:
        file.write(data)
    return path
"""


def tree(folder):
    """All that can change about the files in a folder, but for when they were last read."""

    def facts(path):
        status = path.lstat()
        content = path.is_file() and not path.is_symlink() and path.read_bytes()
        return status.st_ino, status.st_mode, status.st_nlink, status.st_ctime_ns, content

    return {path: facts(path) for path in [folder, *folder.rglob("*")]}


def add(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"real {name}")


def command(machine, code, launcher="simulate", options=(), name="train.py"):
    script = machine.script(PRELUDE + textwrap.dedent(code), name)
    return [
        GPUWATCH,
        LAUNCHERS[launcher][0],
        *options,
        *LAUNCHERS[launcher][1:],
        sys.executable,
        script,
    ]


def simulate(machine, work, code, launcher="simulate", options=(), status=0, **others):
    done = machine.execute(*command(machine, code, launcher, options), cwd=work, **others)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def written(done, work):
    """Where the run says that its copy of the working folder is."""
    return Path(re.search(r"It wrote \d+ files? in (.*)", done.stderr)[1] + str(work))


@contextlib.contextmanager
def started(machine, work, code, launcher):
    """Gives the process once the program has printed "saved"."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    options = machine.options({}) | {"cwd": work}
    with subprocess.Popen(command(machine, code, launcher), **pipes, **options) as process:
        try:
            assert "saved\n" in process.stdout
            yield process
        finally:
            process.kill()
