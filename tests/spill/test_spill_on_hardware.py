"""How long a step takes when it spills, and that its results stay the same to the bit."""

import statistics

import pytest
from harness import ON_HARDWARE

from spill import paces

pytestmark = pytest.mark.skipif(not ON_HARDWARE, reason="needs a real GPU")
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


@pytest.mark.parametrize(
    ("name", "share", "most", "env"),
    [*((*case, None) for case in paces.CASES), ("language", 0.8, 2.6, EXPANDABLE)],
)
def test_a_steady_step(machine, request, name, share, most, env):
    whole, cut = paces.compare(machine, name, share, env)
    ratio = statistics.median(cut["ms"][-4:]) / statistics.median(whole["ms"][-4:])
    figures = {"ratio": round(ratio, 3), "with_room": whole["ms"], "spilling": cut["ms"]}
    title = f"spill {name} {share}{' expandable' if env else ''}"
    request.node.user_properties.append(
        (title, figures | {"spill": cut["spill"], "said": cut["stderr"]})
    )
    assert cut["values"] == whole["values"]
    assert (cut["spill"] is None) == (share is None)
    assert ratio <= most
