"""Makes real GPUs look like a SPEC, by holding all but the memory that it leaves free.

Tests run in several processes. One that needs a ballast has the GPUs to itself for that time, and
those that are marked `shares_gpu` run side by side.
"""

import contextlib
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

UNITS = {"MiB": 1 << 20, "GiB": 1 << 30}
SIZE = r"([\d.]+)(MiB|GiB)"
HOLDER = Path(__file__).parent / "programs/holder.py"
TURNS = Path(__file__).parent / "turns"
FOLDER = "GPUWATCH_TEST_BALLAST"

depth = 0  # a test may run a command while another of its own is running


def free_bytes(spec):
    """What each GPU of a SPEC has free, or None if real GPUs can't be made to match it."""
    cards, *terms = spec.split(",")
    match = re.fullmatch(rf"(?:(\d+)x)?{SIZE}", cards)
    if not match:
        return None
    count, amount, unit = match.groups()
    free = [int(float(amount) * UNITS[unit])] * int(count or 1)
    for term in terms:
        busy = re.fullmatch(rf"busy(\d+)={SIZE}", term)
        if not busy:
            return None
        free[int(busy[1])] -= int(float(busy[2]) * UNITS[busy[3]])
    return free


def address():
    """A socket's path may have only 107 bytes, so this one has a name outside the file system."""
    return "\0" + os.path.basename(os.environ[FOLDER])


@contextlib.contextmanager
def serving(folder):
    """One process for the whole run: starting CUDA for each case would take minutes in all."""
    os.environ[FOLDER] = str(folder)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address())
        listener.listen()
        # Tests number GPUs as nvidia-smi does, and set the variables themselves.
        env = os.environ | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        process = subprocess.Popen([sys.executable, HOLDER], env=env, stdin=listener)
    with process:
        try:
            yield
        finally:
            process.kill()


def ask(*words):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address())
        connection.sendall(" ".join(map(str, words)).encode())
        return connection.recv(1024).decode() or "the ballast process died"


@contextlib.contextmanager
def locked(how):
    """Waiters queue at a second lock, so that tests which share don't starve one that doesn't."""
    with open(f"{os.environ[FOLDER]}/turn", "w") as turn:
        left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        with open(f"{os.environ[FOLDER]}/queue", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(turn, how)
        signal.setitimer(signal.ITIMER_REAL, left)
        yield


@contextlib.contextmanager
def turn(free):
    """`free` is what to leave on each GPU, or None to share them as they are."""
    global depth
    with contextlib.ExitStack() as stack:
        if depth == 0:
            stack.enter_context(locked(fcntl.LOCK_EX if free else fcntl.LOCK_SH))
        answer = ask("leave", depth, *free) if free else "ready"
        depth += 1
        try:
            yield answer
        finally:
            depth -= 1
            # A dead one holds nothing, and its error must not hide the Ctrl-C that ended it.
            with contextlib.suppress(OSError):
                if free:
                    ask("leave", depth)


@contextlib.contextmanager
def turn_when_asked(free, env):
    """For a Python script, which then imports its libraries first: see turns/sitecustomize.py."""
    ended, answers = threading.Event(), []

    def serve(folder):
        while not (folder / "asked").exists():
            if ended.wait(0.005):
                return
        with contextlib.ExitStack() as stack:
            try:
                answers.append(stack.enter_context(turn(free)))
            finally:
                (folder / "given").touch()
            ended.wait()

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)  # the script may run as an ordinary user
        thread = threading.Thread(target=serve, args=[Path(folder)], daemon=True)
        thread.start()
        try:
            yield ["env", f"TEST_TURN_FOLDER={folder}", f"PYTHONPATH={TURNS}:{env['PYTHONPATH']}"]
        finally:
            ended.set()
            thread.join()
    assert answers in ([], ["ready"])


@contextlib.contextmanager
def leaving(spec, skip, shared=False, script_env=None):
    """Gives the words to put before the command. `script_env` is for one that is a Python file."""
    free = free_bytes(spec)
    if free is None:
        skip(f"only the simulated GPU can be {spec}")
    if (answer := ask("check", 0, *free)) != "ready":
        skip(answer)
    free = None if shared else free
    if script_env and depth == 0:
        with turn_when_asked(free, script_env) as prefix:
            yield prefix
        return
    with turn(free) as answer:
        if answer != "ready":
            skip(answer)
        yield []


def disguise(spec, out):
    """Rewrites what NVML said, so that later reports see a smaller card and not a neighbour."""
    _, amount, unit = re.match(rf"(?:(\d+)x)?{SIZE}", spec).groups()
    size = int(float(amount) * UNITS[unit])
    for path in out.glob("*.notes"):
        notes = json.loads(path.read_text())
        for reading in [notes.get("at_oom"), notes.get("latest"), *notes["at_context"].values()]:
            for gpu in reading["gpus"] if reading else []:
                if gpu["tenants"] and gpu["total"] > size:
                    holder = max(gpu["tenants"], key=lambda tenant: tenant["bytes"])
                    hidden = max(min(holder["bytes"], gpu["total"] - size), 0)
                    holder["bytes"] -= hidden
                    gpu["total"] -= hidden
        path.write_text(json.dumps(notes))
