"""A capture of each format version opens whole.

Each archive holds the run of fixtures/example.py on the simulated GPUs `2x1GiB`.
"""

import shutil

import pytest
from harness import ROOT, MiB


def unpacked(machine, name):
    shutil.copy(ROOT / f"tests/fixtures/{name}.tar.gz", machine.folder / "run.tar.gz")
    assert machine.execute("tar", "xzf", "run.tar.gz").returncode == 0
    return machine.report("run")


def test_a_kept_census_opens_whole(machine):
    """This one is of fixtures/example_with_census.py."""
    report = unpacked(machine, "format-2-census")
    (owner,), (oom,), finding = report["owners"], report["ooms"], report["findings"][0]
    assert (owner["path"], owner["bytes"], owner["count"]) == ("kept", 700 * MiB, 7)
    assert (oom["shape"], oom["dtype"], oom["grad_enabled"]) == ([25, 1 << 20], "float32", True)
    assert (finding["owner"], finding["change_frame"]["line"]) == ("kept", 7)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_kept_capture_opens_whole(machine, version):
    report = unpacked(machine, f"format-{version}")
    sites = {s["layer"]: (s["user_frame"]["line"], s["live_bytes"]) for s in report["sites"]}
    assert sites == {
        "tensor": (11, 1024),
        "managed": (12, 2000),
        "pinned": (13, 3000),
        "device": (14, 700 * MiB),
    }
    assert [oom["requested_bytes"] for oom in report["ooms"]] == [100 * MiB]
    assert [finding["cause"] for finding in report["findings"]] == ["leak"]
    (gpu,) = report["gpus"]
    assert (gpu["smi_index"], gpu["breakdown"]["contexts"] >> 20) == (1, 299)
    assert report["processes"][0]["cuda_init"]["line"] == 9
    assert "while cuda.cuMemAlloc_v2" in machine.gpuwatch("report", "run").stdout
