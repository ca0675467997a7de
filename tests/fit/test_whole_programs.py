"""Each program in programs/ gets the verdict that its first lines state.

The verdicts follow from the programs' own sizes. `make test-fit` runs them all.
"""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from harness import GiB

pytestmark = pytest.mark.simulated_only

STATED = {
    path: dict(re.findall(r"^# (\w+): (.*)", path.read_text(), re.MULTILINE))
    for path in sorted(Path(__file__).with_name("programs").glob("*.py"))
}
QUICK = ["healthy_long_epoch", "work_every_nth_step", "longest_batch_late", "stops_early_by_hand"]
QUICK += [
    "counts_its_own_steps",
    "many_epochs",
    "evaluates_in_a_late_epoch",
    "trainer_logs_its_work",
    "next_of_a_loader",
    "index_in_a_function",
    "index_in_an_object",
    "mask_that_fits_at_its_largest",
    "catches_the_error",
]
CHOSEN = [
    path
    for path, stated in STATED.items()
    if "fits" in stated and (path.stem in QUICK or "GPUWATCH_TEST_ALL_PROGRAMS" in os.environ)
]
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]


@pytest.mark.parametrize("path", CHOSEN, ids=lambda path: path.stem)
def test_the_verdict(machine, path):
    stated = STATED[path]
    launcher = TORCHRUN if stated["spec"].startswith("2x") else []
    options = ["--gpu", stated["spec"], "--format", "json"]
    done = machine.gpuwatch("fit", *options, sys.executable, *launcher, path)
    answer = json.loads(done.stdout)
    words = " ".join([answer["summary"], *answer["explanations"], *answer["caveats"]])
    assert answer["fits"] in stated["fits"].split("|"), words
    assert done.returncode == {"yes": 0, "tight": 0, "no": 3, "so-far": 4}[answer["fits"]]
    assert stated.get("says", "") in words
    assert not answer["last_output"]
    if "most_steps" in stated:
        assert answer["steps"] <= int(stated["most_steps"])
    if "needs" in stated:
        assert answer["needs_bytes"] == pytest.approx(float(stated["needs"]) * GiB, rel=0.05)
    if answer["sized_to_card"]:
        assert [card["name"] for card in answer["cards"] if card["fits"] != "unknown"] == ["t4"]
