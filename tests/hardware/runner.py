"""What `make test-gpu` does: check the machine, then run the unit tests and the suite."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hardware import ballast, host
from hardware.results import Results

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["GPUWATCH_TEST_BUILD"])
BINARIES = [
    "gpuwatch",
    "libgpuwatch.so",
    "tests/unit",
    "tests/runtime_sizes",
    "tests/libcall_tracer.so",
]


def refuse(reason):
    sys.exit(f"test-gpu: {reason}")


def offer_runtime(folder):
    """Only this one library is put on the path, so that PyTorch keeps its own cuBLAS and cuDNN."""
    runtime = host.find_runtime()
    if runtime:
        (folder / runtime.name).symlink_to(runtime)
        searched = [os.environ.get("LD_LIBRARY_PATH"), str(folder)]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, searched))


def run_unit_tests(results):
    command = [BUILD / "tests/unit", "--gtest_brief=1"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, end="")
    results.record("unit", "failed" if done.returncode else "passed", detail=done.stdout)
    return done.returncode


def main(flags):
    for name in BINARIES:
        if not (BUILD / name).exists():
            refuse(f"{BUILD / name} is missing; run `make test-build`, and bring its build folder")
    try:
        machine = host.describe()
    except host.NoGpu as reason:
        refuse(f"this machine has no usable GPU: {reason}")
    if not importlib.util.find_spec("xdist"):
        refuse(f"{sys.executable} has no pytest-xdist")

    import pytest

    from hardware.recorder import Recorder

    results = Results(Path(os.environ.get("OUT") or BUILD / "hardware").resolve(), machine)
    print(f"test-gpu: running {results.where}")
    os.chdir(ROOT)
    with tempfile.TemporaryDirectory(prefix="gpuwatch-runtime-") as folder:
        offer_runtime(Path(folder))
        unit_status = run_unit_tests(results)
        options = ["-q", "--tb=short", "-pno:cacheprovider", "--continue-on-collection-errors"]
        options += ["-pxdist.plugin", f"-n{os.cpu_count() // 2}", "--maxschedchunk=1"]
        with ballast.serving(folder):
            status = pytest.main([*options, "-phardware.plugin", *flags], [Recorder(results)])
    print(f"test-gpu: {results.summary()}")
    return int(status) or int(unit_status != 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
