"""Measures some of the reference's cases on this machine's GPU, beside the simulation of it."""

import pytest
from harness import GPUWATCH, ON_HARDWARE
from reference import compare

pytestmark = [
    pytest.mark.skipif(not ON_HARDWARE, reason="needs a real GPU"),
    pytest.mark.shares_gpu,
]
SHARDS = 4


@pytest.mark.parametrize("shard", range(SHARDS))
def test_operators(machine, request, shard):
    rows = compare.real("operators")
    names = [name for name, row in rows.items() if row["peak_reserved"] < 4 << 30][
        shard :: 2 * SHARDS
    ]
    card = machine.execute("nvidia-smi", "-i0", "--query-gpu=name", "--format=csv,noheader").stdout
    simulated = compare.measure("operators", names, [GPUWATCH, "simulate", card.strip()])
    with machine.gpus("16GiB") as prefix:
        real = compare.measure("operators", names, prefix)
    errors = {
        here["name"]: compare.operator_error(here, there)
        for (_, here), (_, there) in zip(real, simulated)
    }
    wrong = {name: error for name, error in errors.items() if error}
    request.node.user_properties.append((f"operators that differ, part {shard}", wrong))
    assert len(wrong) <= len(errors) / 10
