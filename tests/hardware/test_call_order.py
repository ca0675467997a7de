"""Holds the simulated runtime to the order of driver calls that NVIDIA's was seen to make."""

import json

import pytest

from hardware.call_order import FIXTURE, hardware_traces, outline, parse, trace

# Made up for these tests. It is no record of any driver.
SAMPLE = """\
call cuDriverGetVersion 2020 0
call cuInit 2000 0
call cuDeviceGetAttribute 2000 0
call cuDevicePrimaryCtxRetain 7000 0
call cuCtxSetCurrent 4000 0
step cudaSetDevice 0 1
call cuCtxGetCurrent 4000 0
call cuMemAlloc 3020 0
step cudaMalloc 0 1
call cuDevicePrimaryCtxRelease 7000 0
"""
RETAIN, BIND = "call cuDevicePrimaryCtxRetain 7000 0\n", "call cuCtxSetCurrent 4000 0\n"


@pytest.mark.simulated_only
def test_the_simulation_follows_the_hardware_s_order(machine):
    expected = {program: outline(steps) for program, steps in hardware_traces(FIXTURE).items()}
    assert expected, "the trace is empty"
    assert {program: outline(trace(machine, program)) for program in expected} == expected


def test_an_outline_keeps_init_context_and_memory():
    assert outline(parse(SAMPLE)) == [
        ("cudaSetDevice", 0, True, ["cuInit", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent"]),
        ("cudaMalloc", 0, True, ["cuMemAlloc"]),
    ]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("call cuDeviceGetAttribute 2000 0\n", "", True),
        ("call cuCtxGetCurrent 4000 0", "call cuMemGetInfo 3020 0", True),
        ("call cuDevicePrimaryCtxRelease 7000 0\n", "", True),
        (RETAIN, "call cuCtxPopCurrent 4000 201\n" + RETAIN, True),
        (RETAIN + BIND, BIND + RETAIN, False),
        (RETAIN, "", False),
        (RETAIN, RETAIN * 2, False),
        (BIND + "step cudaSetDevice 0 1\n", "step cudaSetDevice 0 1\n" + BIND, False),
        ("cuMemAlloc 3020", "cuMemAllocAsync 11020", False),
        ("step cudaSetDevice 0 1", "step cudaSetDevice 0 0", False),
    ],
)
def test_which_differences_count(old, new, same):
    assert old in SAMPLE
    assert (outline(parse(SAMPLE.replace(old, new))) == outline(parse(SAMPLE))) == same


def test_a_simulated_trace_is_no_fixture(tmp_path):
    path = tmp_path / "call-order.json"
    path.write_text(json.dumps({"ran_on": "simulated", "programs": {"cudaFree": []}}))
    with pytest.raises(ValueError, match="not made on hardware"):
        hardware_traces(path)
