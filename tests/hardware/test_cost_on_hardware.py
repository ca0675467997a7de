"""Saves what watching costs on this card. It is a measurement, so no figure fails it."""

import json

import pytest
from harness import ON_HARDWARE, ROOT

pytestmark = pytest.mark.skipif(not ON_HARDWARE, reason="needs a real GPU")


@pytest.mark.parametrize("process", range(4))
def test_generation(machine, request, process):
    workloads = ROOT / "tests/bench/workloads.py"
    result = machine.preload(workloads, "generate_cost", 10, env={"LD_BIND_NOW": "1"})
    assert result.status == 0, result
    seconds = json.loads(result.stdout.splitlines()[-1])
    request.node.user_properties.append((f"generate, process {process}", seconds))
    assert result.report()["gpus"][0]["peak_tensor_bytes"] > 2 << 30
