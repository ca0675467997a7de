"""Measures the cases again, and compares them with what an H100 gave. Usage: compare.py [SET...]

A SET is models, operators or verdicts. The last asks `fit` about each model that ran out of memory
on the card, with the room that it had there.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent.resolve()
sys.path.insert(0, str(HERE.parent))

from harness import GPUWATCH, MiB  # noqa: E402

SIMULATED = [GPUWATCH, "simulate", "h100"]


def real(name):
    rows = map(json.loads, (HERE / f"{name}.jsonl").read_text().splitlines())
    return {row["name"]: row for row in rows}


def measure(name, cases, prefix=SIMULATED, processes=1):
    """Gives each case's row on the card beside its row now."""

    def shard(number):
        # A pattern for every name would be too long for an argument.
        only = "|".join(f"^{re.escape(case)}$" for case in cases) if len(cases) < 200 else ""
        options = ["--only", only, "--shard", f"{number}/{processes}", "--max-gib", "80"]
        command = [*prefix, sys.executable, "-B", HERE / "measure.py", name, "-", *options]
        with tempfile.TemporaryDirectory() as folder:
            return subprocess.check_output(command, cwd=folder, text=True).splitlines()

    with ThreadPoolExecutor(processes) as pool:
        rows = [json.loads(line) for lines in pool.map(shard, range(processes)) for line in lines]
    now, then = {row["name"]: row for row in rows}, real(name)
    errors = {case: now[case]["error"] for case in cases if now[case]["error"]}
    assert not errors, errors
    return [(then[case], now[case]) for case in cases]


def operator_error(then, now):
    """-1 if it is too low, 1 if it is too high, and 0 if it is within 10% or 32 MiB."""
    error = now["peak_allocated"] - then["peak_allocated"]
    return (
        (error > 0) - (error < 0) if abs(error) > max(then["peak_allocated"] / 10, 32 * MiB) else 0
    )


def reserve_is_close(then, now):
    return abs(now["peak_reserved"] / then["peak_reserved"] - 1) <= 0.05


def outside_is_close(then, now):
    return abs(now["outside"] - then["outside"]) <= 40 * MiB


def meets(title, target, results):
    """`results` says by name whether each case passed."""
    share = sum(results.values()) / len(results)
    print(f"{title}: {sum(results.values())} of {len(results)}, {share:.0%}. Target: {target:.0%}.")
    print("".join(f"  not {name}\n" for name, passed in results.items() if not passed), flush=True)
    return share >= target


def operators():
    pairs = measure("operators", list(real("operators")), processes=os.cpu_count())
    errors = {then["name"]: operator_error(then, now) for then, now in pairs}
    yield meets("Operators that aren't low", 0.95, {k: error >= 0 for k, error in errors.items()})
    yield meets("Operators that aren't high", 0.95, {k: error <= 0 for k, error in errors.items()})


def models():
    # In one process, as most were on the card: what a library has loaded stays for later cases.
    pairs = measure("models", list(real("models")))
    for title, target, is_close in [
        ("Models whose peak reserved is within 5%", 0.92, reserve_is_close),
        ("Models whose memory outside PyTorch is within 40 MiB", 0.9, outside_is_close),
    ]:
        yield meets(title, target, {then["name"]: is_close(then, now) for then, now in pairs})


def verdicts():
    def is_no_yes(row):
        card = f"h100,size={row['at_the_limit']['room']}b"
        command = [GPUWATCH, "fit", "--gpu", card, "--format", "json", sys.executable]
        done = subprocess.run([*command, HERE / "one_case.py", row["name"]], capture_output=True)
        return row["name"], json.loads(done.stdout)["fits"] != "yes"

    rows = [row for row in real("models").values() if row.get("at_the_limit")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(is_no_yes, [row for row in rows if not row["at_the_limit"]["ran"]])
    yield meets("Models that ran out, and get no yes", 1, dict(results))


if __name__ == "__main__":
    sets = [
        one
        for one in (operators, models, verdicts)
        if one.__name__ in (sys.argv[1:] or [one.__name__])
    ]
    results = [met for one in sets for met in one()]
    sys.exit(not results or not all(results))
