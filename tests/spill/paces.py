"""The cases of programs/paces.py, and running one with and without room."""

import json
from pathlib import Path

PROGRAM = Path(__file__).parent / "programs/paces.py"
ROOMY = 24 << 30
# What spilling leaves free, as spill_files.h has it.
MARGIN = 192 << 20
# A program, the share of its peak of tensors that the card has room for, and the most times as long
# as a step with room that a step may take on an H100.
CASES = [
    ("language", None, 1.01),
    ("idle-model", 0.85, 1.05),
    ("language", 0.95, 2),
    ("language", 0.8, 2.6),
    ("leak", 0.6, 4),
    ("long-batch", 0.8, 1.02),
]


def run(machine, name, card, spill, env=None):
    options = ["--spill", "--spill-limit", "16GiB"] if spill else []
    result = machine.run(PROGRAM, name, options=options, spec=f"{card >> 20}MiB", env=env)
    assert result.status == 0, result
    figures = json.loads(result.stdout)
    return figures | {"spill": result.report()["gpus"][0]["spill"], "stderr": result.stderr}


def compare(machine, name, share, env=None):
    """Gives the figures of a run with room, and of one that may spill."""
    whole = run(machine, name, ROOMY, spill=False, env=env)
    outside = ROOMY - whole["free"] - whole["reserved"]
    card = ROOMY if share is None else outside + MARGIN + int(whole["peak"] * share)
    return whole, run(machine, name, card, spill=True, env=env)
