"""Orders and limits the tests of a run on hardware, in each process that runs them."""

import importlib.util
import inspect
import re
import signal

import pytest

from hardware import host

# What only hardware can show comes first, in case time runs out.
FIRST = [
    "test_spill_on_hardware.py",
    "test_fit_and_fix.py",
    "test_spilling.py",
    "test_questions.py",
    "test_pinned_census.py",
    "test_reference_on_hardware.py",
    "test_cost_on_hardware.py",
    "test_real_clients.py",
    "test_scenarios.py",
    "test_pytorch.py",
]
SECONDS_PER_TEST = 150

# What the machine may lack, how to look for it, and the words that show that a test needs it.
NEEDS = [
    ("libcudart.so.13", host.find_runtime, r"runtime_sizes|\btrace\("),
    ("nvcc", host.find_nvcc, r"\bnvcc\b"),
    ("accelerate", lambda: importlib.util.find_spec("accelerate"), r"test_scenarios|\bTrainer\b"),
]


def place_in_line(item):
    name = f"{item.path.name}::{item.name}"
    return next((place for place, start in enumerate(FIRST) if name.startswith(start)), len(FIRST))


def out_of_time(*_):
    pytest.fail(f"still running after {SECONDS_PER_TEST} s")


def outputs_in(traceback):
    """What the programs of a failed test printed, which its assertion may not show."""
    values = {id(value): value for entry in traceback for value in entry.locals.values()}
    finished = [v for v in values.values() if isinstance(getattr(v, "stderr", None), str)]
    return "".join(f"\n--- stderr\n{done.stderr[-6000:]}" for done in finished)


def pytest_collection_modifyitems(items):
    missing = [(name, words) for name, find, words in NEEDS if not find()]
    items.sort(key=place_in_line)
    for item in items:
        for name, words in missing:
            if re.search(words, item.nodeid + inspect.getsource(item.function)):
                item.add_marker(pytest.mark.skip(reason=f"needs {name}"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(SECONDS_PER_TEST)
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A report's attributes travel with it to the process that records it."""
    report = (yield).get_result()
    if report.failed:
        outputs = outputs_in(call.excinfo.traceback) if call.excinfo else ""
        report.detail = report.longreprtext[-8000:] + outputs
        report.folder = str((item.funcargs or {}).get("tmp_path", ""))
    elif report.skipped:
        report.detail = str(call.excinfo.value)
