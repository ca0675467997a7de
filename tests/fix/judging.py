"""Runs `gpuwatch fix`, applies its answer with `patch`, and has the result judged from outside."""

import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

from harness import GPUWATCH, MiB

JUDGE = Path(__file__).parent / "judge"


def fix(machine, *command, gpu="2GiB", options=(), env=None):
    """Gives the status and the JSON. A command that starts with a Python file is run by Python."""
    if str(command[0]).endswith(".py"):
        command = (sys.executable, *command)
    words = ["fix", "--gpu", gpu, "--format", "json", *options, "--", *command]
    done = machine.gpuwatch(*words, env=env, timeout=1500)
    assert done.stdout and "fault of its own" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout) | {"stderr": done.stderr}


def apply_patch(machine, answer):
    if answer["patch"]:
        patch = answer["patch"].encode(errors="surrogateescape")
        command = ["patch", "-p1", "--fuzz=0", "--batch"]
        subprocess.run(command, input=patch, cwd=machine.folder, check=True, capture_output=True)


@dataclasses.dataclass
class Seen:
    status: int
    output: str
    learned: dict
    updates: int
    examples: dict  # the numbers that each class of model was given
    rise: int

    @property
    def shapes(self):
        return re.findall(r"torch\.Size\(.*?\)", self.output)


def observe(machine, command, spec, env):
    """Runs a command unwatched, and gives what its busiest process did."""
    machine.runs += 1
    folder = machine.folder / f"judged{machine.runs}"
    folder.mkdir()
    env = env | {"JUDGE_FOLDER": folder, "PYTHONPATH": f"{JUDGE}:{machine.env['PYTHONPATH']}"}
    words = [GPUWATCH, "simulate", "--write", folder, spec, *command]
    done = machine.execute(*words, env=env, timeout=900)
    records = [json.loads(path.read_text()) for path in folder.iterdir()]
    most = max(records, key=lambda record: (record["updates"], sum(record["examples"].values())))
    return Seen(done.returncode, done.stdout + done.stderr * bool(done.returncode), **most)


def verdict(before, after, effect):
    """Gives "kept", "changed", or what is wrong. `before` ran unchanged on a large card."""
    if after.status != 0:
        return f"wrong: it fails: {after.output[-300:]}"
    if before.status != 0:
        return "kept"
    if sum(after.learned.values()) < sum(before.learned.values()):
        return "wrong: fewer weights learn"
    if after.updates < before.updates or after.shapes != before.shapes:
        return "wrong: it does less, or prints other shapes"
    if after.rise > max(before.rise / 8, 16 * MiB):
        return "wrong: it still leaks"
    common = before.examples.keys() & after.examples.keys()
    if any(after.examples[name] < 0.98 * before.examples[name] for name in common):
        return (
            "changed" if effect not in ("same", "rounding") else "wrong: it sees less than it says"
        )
    return "kept"
