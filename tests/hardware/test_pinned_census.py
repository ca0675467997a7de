"""A census beside page-locked memory must leave the GPU's transfers whole."""

import json
import os

import pytest
from harness import ON_HARDWARE, MiB

from hardware.call_order import PROBES

pytestmark = [
    pytest.mark.skipif(not ON_HARDWARE, reason="needs a real GPU"),
    pytest.mark.shares_gpu,
]

# The simulated GPU keeps the values of small tensors only.
SIZE = MiB // 2 if "GPUWATCH_SIMULATED" in os.environ else 64 * MiB


def test_transfers_during_and_after_a_census(machine, request):
    patient = {"GPUWATCH_CENSUS_SECONDS": "30"}
    result = machine.preload(PROBES / "pinned_transfer.py", SIZE, env=patient)
    assert result.status == 0, result
    wrong_bytes = json.loads(result.stdout)
    request.node.user_properties.append(("wrong_bytes_beside_a_census", wrong_bytes))
    assert [count for buffer in wrong_bytes.values() for count in buffer.values()] == [0] * 12
    # The census did take place, and found the tensors that the buffers were copied from.
    owners = result.report()["owners"]
    assert sum(owner["bytes"] for owner in owners if owner["path"].startswith("kept")) >= 3 * SIZE
