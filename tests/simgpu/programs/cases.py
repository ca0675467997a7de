"""Runs the functions of a program that are named on its command line, and prints their results.

Importing PyTorch takes seconds, so many cases share a process.
"""

import ctypes
import json
import sys
import traceback


def notes():
    """The run's made-up reads and refused calls."""
    zero_reads = ctypes.c_ulonglong()
    unsupported = ctypes.create_string_buffer(4096)
    ctypes.CDLL("libnvidia-ml.so.1").gpuwatchSimulationNotes(
        ctypes.byref(zero_reads), unsupported, ctypes.c_size_t(len(unsupported))
    )
    return {"zero_reads": zero_reads.value, "unsupported": unsupported.value.decode()}


def run(cases, before_each=lambda: None):
    results = {}
    for name in sys.argv[1:]:
        try:
            before_each()
            results[name] = cases[name]()
        except Exception:
            results[name] = {"error": traceback.format_exc()}
    print("\n" + json.dumps({**results, "notes": notes()}))
