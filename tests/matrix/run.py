"""Runs a few tests on each supported PyTorch, Python and other client, and prints one table.

Usage: run.py CACHE [ROW...], where a ROW is the start of a row's name.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS))

import environments  # noqa: E402
from recording.test_python_frames import KNOWN  # noqa: E402

# By name: the Python, and the requirements. 2.10 is the last whose default build is for CUDA 12.
PYTORCHES = {
    "torch-2.1": ("3.9", "torch==2.1.* transformers==4.36.* accelerate==0.25.* numpy<2"),
    "torch-2.6": ("3.12", "torch==2.6.* transformers==4.* accelerate"),
    "torch-2.10": ("3.12", "torch==2.10.* transformers==5.* accelerate"),
    "torch-latest": ("3.13", "torch transformers accelerate"),
    "torch-python-3.15": ("3.15", "torch transformers accelerate"),
}
# The same for other clients, whose tests are in clients/NAME_checks.py.
CLIENTS = {
    "jax-0.7": ("3.12", "jax[cuda13]==0.7.2"),
    "jax-0.12": ("3.12", "jax[cuda13]==0.12.2"),
    "tensorflow": ("3.12", "tensorflow[and-cuda] numpy<2.5"),  # It fails to import with 2.6.
    "onnxruntime": ("3.12", "onnxruntime-gpu[cuda,cudnn] onnx"),
    "llama_cpp": ("3.12", "gguf"),
    "vllm": ("3.12", "vllm"),
}
# A client that is a program of its own comes from conda-forge, and its tests find it on the PATH.
PROGRAMS = {"llama_cpp": "llama.cpp=*=cuda*"}
ROWS = [*PYTORCHES, *CLIENTS, *(f"python-{version}" for version in KNOWN)]


def run_tests(arguments, **variables):
    """Gives a row's result. Only tests that ran count as passed."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.xml"
        command = [sys.executable, "-m", "pytest", "-q", f"--junit-xml={results}", *arguments]
        done = subprocess.run(command, env=os.environ | variables, stdout=sys.stderr)
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    failed = [c.get("name") for c in cases if c.findall("failure") or c.findall("error")]
    if done.returncode != 0:
        return "FAILED: " + (", ".join(failed) or f"pytest's status was {done.returncode}")
    reasons = [skip.get("message") for case in cases for skip in case.findall("skipped")]
    passed = len(cases) - len(reasons)
    parts = [f"{passed} passed"] if passed else []
    if reasons:
        parts.append(f"{len(reasons)} skipped: {'; '.join(sorted(set(reasons)))}")
    return ", ".join(parts)


def run_pytorch(cache, name):
    version, requirements = PYTORCHES[name]
    python = environments.environment(cache, name, version, requirements.split())
    versions = environments.package_versions(python)
    files = [TESTS / "matrix/checks.py"]
    if name not in ("torch-2.1", "torch-2.6"):  # which are older than some of the cards
        files.append(TESTS / "simgpu/test_simgpu_cards.py")
    return versions, run_tests(files, GPUWATCH_MATRIX_PYTHON=str(python))


def run_client(cache, name):
    version, requirements = CLIENTS[name]
    python = environments.environment(cache, name, version, requirements.split())
    variables = {"GPUWATCH_MATRIX_PYTHON": str(python)}
    if name in PROGRAMS:
        programs = environments.from_conda_forge(cache / f"matrix/{name}-conda", PROGRAMS[name])
        variables["PATH"] = f"{os.environ['PATH']}:{programs}"
        versions = environments.conda_version(programs, PROGRAMS[name])
    else:
        versions = environments.package_version(python, requirements)
    checks = TESTS / "matrix/clients" / f"{name.split('-')[0]}_checks.py"
    return versions, run_tests([checks], **variables)


def run_python(cache, version):
    python = environments.interpreter(cache, version)
    versions = environments.python_version(python)
    arguments = [TESTS / "recording/test_python_frames.py", "-k", f"[{version}]"]
    more = f"{os.environ.get('GPUWATCH_TEST_PYTHONS', '')}:{python}"
    return versions, run_tests(arguments, GPUWATCH_TEST_PYTHONS=more)


def run_row(cache, name):
    print(f"== {name}", file=sys.stderr, flush=True)
    try:
        if name in PYTORCHES:
            return name, *run_pytorch(cache, name)
        if name in CLIENTS:
            return name, *run_client(cache, name)
        return name, *run_python(cache, name.removeprefix("python-"))
    except environments.Unavailable as reason:
        return name, "", f"skipped: {reason}"


def main(cache, *wanted):
    def fits(name, word):
        return name == word or (word not in ROWS and name.startswith(word))

    for word in wanted:
        if not any(fits(name, word) for name in ROWS):
            sys.exit(f"no row is named {word}; the rows are {', '.join(ROWS)}")
    chosen = [name for name in ROWS if not wanted or any(fits(name, word) for word in wanted)]
    rows = [run_row(Path(cache), name) for name in chosen]
    print("\n| Row | Versions | On the simulated GPU |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(row), "|")
    if any(result.startswith("FAILED") for *_, result in rows):
        sys.exit(1)
    if not any(" passed" in result for *_, result in rows):
        sys.exit("no test ran")


if __name__ == "__main__":
    main(*sys.argv[1:])
