"""The driver's memory rules. Sizes are in MiB, and a context takes 100."""

import json

import pytest
from simgpu_support import Cases

pytestmark = pytest.mark.simulated_only

INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NOT_FOUND = 500
CONTEXT_IS_DESTROYED = 709
NOT_SUPPORTED = 801
CAPTURE_UNSUPPORTED = 900
CAPTURE_INVALIDATED = 901
CUBLAS_ALLOC_FAILED = 3
CUBLAS_NOT_SUPPORTED = 15

EXPECTED = {
    "rounding": [[2, 8, 10, 10, 10, 12], 1024, 16, INVALID_VALUE, OUT_OF_MEMORY],
    "small_allocations": [True, 0, INVALID_VALUE],
    "contents": [True, INVALID_VALUE],
    "host_memory": [0, [7, 7, 7, 7], INVALID_VALUE, 0],
    "context_abis": [[[100, True]] * 4, 0],
    "primary_context": {
        "same": True,
        "bound": 0,
        "retained": 100,
        "reset": [0, CONTEXT_IS_DESTROYED],
        "released": [100, 100, 0],
    },
    "green_context": [110, 0],
    "what_outlives_a_context": [10 + 16 + 2 + 4 + 32, 4 + 32, 0],
    "full_gpu": [[OUT_OF_MEMORY] * 6, CUBLAS_ALLOC_FAILED],
    "virtual_memory": {
        "reserved": 0,
        "mapped": 12,
        "same_handle": True,
        "partial_unmap": INVALID_VALUE,
        "unmapped": 4,
        "released": 0,
    },
    "pool": [128, 0, 128, 64, 0],
    "graph_memory": [0, 64, 64, 0],
    "allocation_during_capture": [[0, 0], [CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED]],
    "legacy_abi": [0, 12345, 4, 0, 0],
    "threads": [[0], 100],
    "resolver": {
        "wrong": [],
        "unknown": [0, 1, None],
        "too_old": [0, 2, None],
        "too_new": INVALID_VALUE,
        "empty": NOT_FOUND,
    },
    "refusals": [NOT_SUPPORTED] * 4 + [CUBLAS_NOT_SUPPORTED],
}


@pytest.fixture(scope="module")
def run():
    return Cases("2x1GiB,context=100MiB", "driver_cases.py", " ".join([*EXPECTED, "ipc"]))


@pytest.mark.parametrize("case", EXPECTED)
def test_rule(run, case):
    assert run[case] == EXPECTED[case]


def test_ipc_memory_stays_with_its_owner(run):
    assert json.loads(run["ipc"])["open_handle"] == [True, 10, 0, [0, 0, INVALID_VALUE]]


def test_refused_calls_are_named_once(run):
    names = ["cudnnPoolingForward", "cuTexRefCreate", "cudaMemcpy3D", "cublasSnrm2_v2"]
    assert run["notes"] == {"zero_reads": 0, "unsupported": ",".join(names)}
    assert [line.split()[-1] for line in run.stderr.splitlines()] == names
