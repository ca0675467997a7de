"""Runs programs under gpuwatch, on the simulated GPU or, for `make test-gpu`, on a real one."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hardware import ballast

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("GPUWATCH_TEST_BUILD", ROOT / "build"))
GPUWATCH = BUILD / "gpuwatch"
LIBRARY = BUILD / "libgpuwatch.so"
PROGRAMS = ROOT / "tests/programs"
SCENARIOS = ROOT / "tests/scenarios"
ON_HARDWARE = "GPUWATCH_TEST_HARDWARE" in os.environ
MiB = 1 << 20
GiB = 1 << 30
TIMEOUT = 300


def native(name):
    return BUILD / "tests" / name


def marked(path, mark="blamed"):
    """The (file, line) of the one line that ends in this comment."""
    lines = Path(path).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith((f"# {mark}", f"// {mark}"))]
    return str(path), number


def place(entry):
    """The (file, line) of a frame, or of an entry's user frame."""
    frame = entry.get("user_frame", entry)
    # A native program names the checkout that built it, which `make test-gpu` may have left.
    built_in = r"^.*(?=/tests/programs/\w+\.cc$)"
    return frame and (re.sub(built_in, lambda _: str(ROOT), frame["file"]), frame["line"])


def live_at(report, where, layer=None):
    sites = [s for s in report["sites"] if place(s) == where and layer in (None, s["layer"])]
    return sum(site["live_bytes"] for site in sites)


class Result:
    def __init__(self, machine, done, out, spec):
        self.machine, self.out = machine, out
        if ON_HARDWARE and spec:
            ballast.disguise(spec, out)
        self.status, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr

    def __repr__(self):
        return f"status {self.status}\n{self.stdout[-2000:]}\n{self.stderr[-6000:]}"

    def report(self, *options):
        return self.machine.report(self.out, *options)

    def text(self, *options):
        return self.machine.gpuwatch("report", self.out, *options).stdout

    @property
    def findings(self):
        return self.report()["findings"]

    @property
    def causes(self):
        return [finding["cause"] for finding in self.findings]

    @property
    def own_lines(self):
        """The lines of stderr with which gpuwatch starts to speak."""
        return re.findall(r"^gpuwatch: .*", self.stderr, re.MULTILINE)

    @property
    def full_reports(self):
        return self.stderr.count("\nMore: gpuwatch report")


class Machine:
    """One test's folder, environment and GPUs."""

    def __init__(self, folder):
        self.folder = folder
        self.runs = 0
        self.shares_gpu = False
        self.may_use_hardware = True
        self.writable = folder  # by simulated runs; "/" lets them mount too
        (folder / "tmp").mkdir()
        own = ("GPUWATCH_", "CUDA_VISIBLE", "CUDA_DEVICE", "PYTORCH_", "SLURM_", "NO_COLOR")
        self.env = {
            name: value
            for name, value in os.environ.items()
            # The last is kept so that the hardware harness can itself be tried on a simulation.
            if not name.startswith(own) or name == "GPUWATCH_SIMULATED"
        }
        self.env |= {
            "TMPDIR": str(folder / "tmp"),
            "PYTHONPATH": f"{PROGRAMS}:{SCENARIOS}:{os.environ.get('PYTHONPATH', '')}".rstrip(":"),
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
            # PyTorch 2.11's pool of compilers hangs at exit if the program ends while it starts.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }

    def script(self, code, name="train.py"):
        path = self.folder / name
        path.write_text(textwrap.dedent(code).lstrip("\n"))
        return path

    def options(self, env):
        return {
            "env": {name: str(value) for name, value in (self.env | (env or {})).items()},
            "cwd": self.folder,
            "text": True,
            "errors": "replace",
        }

    def execute(self, *command, env=None, **options):
        command = [str(word) for word in command]
        options = self.options(env) | {"capture_output": True, "timeout": TIMEOUT} | options
        return subprocess.run(command, **options)

    def gpuwatch(self, *arguments, **options):
        return self.execute(GPUWATCH, *arguments, **options)

    def report(self, path, *options):
        done = self.gpuwatch("report", path, "--format", "json", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @contextlib.contextmanager
    def gpus(self, spec, script_env=None):
        """Gives the words to put before a command, for it to have the GPUs of a SPEC."""
        if not spec:
            yield []
        elif not ON_HARDWARE:
            # That can hang a real GPU, so a test that could run on one must fail here first.
            spec += ",oversubscribe=off" if self.may_use_hardware else ""
            yield [GPUWATCH, "simulate", "--write", self.writable, spec]
        else:
            with ballast.leaving(spec, pytest.skip, self.shares_gpu, script_env) as prefix:
                yield prefix

    def gpus_for(self, spec, command, env):
        """The same for a command that ends before the test goes on."""
        is_script = command[0] == sys.executable and "".join(map(str, command[1:2])).endswith(".py")
        return self.gpus(spec, self.env | env if is_script and ON_HARDWARE else None)

    def prepare(self, command, env, watched=True):
        self.runs += 1
        out = self.folder / f"out{self.runs}"
        if str(command[0]).endswith(".py"):
            command = (sys.executable, *command)
        preload = " ".join(filter(None, [str(LIBRARY), self.env.get("LD_PRELOAD")]))
        watching = {"LD_PRELOAD": preload, "GPUWATCH_OUT": out} if watched else {}
        return command, watching | (env or {}), out

    def preload(self, *command, spec="16GiB", env=None, watched=True, **options):
        """Runs a command, or a Python file, under the bare preload."""
        command, env, out = self.prepare(command, env, watched)
        with self.gpus_for(spec, command, env) as prefix:
            return Result(self, self.execute(*prefix, *command, env=env, **options), out, spec)

    def run(self, *command, options=(), spec="16GiB", env=None):
        """The same under `gpuwatch run`."""
        command, env, out = self.prepare(command, env, watched=False)
        with self.gpus_for(spec, command, env) as prefix:
            words = [*prefix, GPUWATCH, "run", "--out", out, *options, "--", *command]
            return Result(self, self.execute(*words, env=env), out, spec)

    @contextlib.contextmanager
    def start(self, *command, spec="16GiB", env=None):
        """Gives a process that is running under the preload, and its output folder."""
        command, env, out = self.prepare(command, env)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.gpus(spec) as prefix:
            words = [str(word) for word in (*prefix, *command)]
            with subprocess.Popen(words, **pipes, **self.options(env)) as process:
                try:
                    yield process, out
                finally:
                    process.kill()
