"""Which GPUs a process sees, and how processes share them."""

import pytest
from simgpu_support import Cases

pytestmark = pytest.mark.simulated_only

OUT_OF_MEMORY = 2
NOT_INITIALIZED = 3
NO_DEVICE = 100
INVALID_DEVICE = 101


def run(spec, names, **variables):
    return Cases(spec, "machine_cases.py", names, **variables)


@pytest.fixture(scope="module")
def uuids():
    return [card["uuid"].removeprefix("GPU-") for card in run("16x1GiB", "cards")["cards"]]


def test_uuids_differ_early(uuids):
    assert len({uuid[:8] for uuid in uuids}) == 16


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("2,0", [2, 0]),
        ("0,2,-1,1", [0, 2]),
        ("1,3,0", [1]),
        ("1gpu2,2ampere", [1, 2]),
        ("1, 2,", [1, 2]),
        ("GPU-{2:.8},GPU-{0}", [2, 0]),
        ("GPU-{1},0", [1]),
        ("0,GPU-{1}", [0]),
        ("", NO_DEVICE),
        ("-1", NO_DEVICE),
        ("GPU-", NO_DEVICE),
        ("1,1", INVALID_DEVICE),
    ],
)
def test_visible_devices(uuids, selection, expected):
    seen = run("3x1GiB", "visible", CUDA_VISIBLE_DEVICES=selection.format(*uuids))["visible"]
    assert seen == (expected if isinstance(expected, int) else [uuids[i] for i in expected])


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [1, 0]),
        ({"CUDA_VISIBLE_DEVICES": "0"}, [1]),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [0, 1]),
    ],
)
def test_reversed_order(uuids, variables, expected):
    seen = run("2x1GiB,order=reversed", "visible", **variables)["visible"]
    assert seen == [uuids[i] for i in expected]


def test_the_selection_is_read_when_cuda_starts(uuids):
    assert run("1GiB", "hide_gpus visible")["visible"] == NO_DEVICE
    assert run("1GiB", "set_device_0 hide_gpus visible")["visible"] == uuids[:1]


def test_a_busy_gpu_has_no_room_for_a_context():
    result = run("2x16GiB,busy1=16100MiB", "set_device_1 set_device_0 cards")
    assert [result["set_device_1"], result["set_device_0"]] == [OUT_OF_MEMORY, 0]
    idle, busy = result["cards"]
    assert idle["name"] == "Simulated GPU"
    assert (idle["mib"], idle["processes"]) == ([16384, 0, 300, 16084], [["self", 300]])
    assert (busy["mib"], busy["processes"]) == ([16384, 0, 16100, 284], [["no process", 16100]])


def test_hidden_pids():
    (card,) = run("1GiB,pids=hidden", "set_device_0 cards")["cards"]
    assert card["processes"] == [["no process", 300]]


def test_mig_instances(uuids):
    idle = run("2x4GiB,mig=2", "visible instances")
    first, second = (instance["uuid"] for instance in idle["instances"])
    assert idle["visible"] == [first.removeprefix("MIG-"), uuids[1]]

    used = run("2x4GiB,mig=2", "visible set_device_0 instances", CUDA_VISIBLE_DEVICES=second)
    assert used["visible"] == [second.removeprefix("MIG-")]
    assert [i["mib"][0] for i in used["instances"]] == [2048, 2048]
    assert [i["processes"] for i in used["instances"]] == [[], [["self", 300]]]


def test_the_runtime_starts_again_after_a_reset():
    assert run("1GiB", "reset")["reset"] == [310, 0, 320]


def test_a_killed_process_frees_its_memory_before_it_is_reaped():
    alive, dead = run("1GiB,context=100MiB", "killed_holder")["killed_holder"]
    assert alive == [[["self", 100], ["other", 700]], OUT_OF_MEMORY]
    assert dead == [0, [["self", 700]]]


def test_exec_frees_memory():
    assert run("1GiB", "become_another_program")["cards"][0]["processes"] == []


def test_a_child_forked_after_cuda_started_cannot_use_it():
    assert run("1GiB", "forked_child")["forked_child"] == [[0, 0], [NOT_INITIALIZED] * 2, 0]
