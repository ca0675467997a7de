"""Repeats figures that others measured on real GPUs. Usage: run.py BUILD [START...]

A START chooses the rows whose names start with it, and "timm" chooses the batches.

Each program's header names its source. The batches are those at which timm's benchmark trained on
an RTX 3090: results/benchmark-train-amp-nchw-pt112-cu113-rtx3090.csv in
github.com/huggingface/pytorch-image-models. It steps down LADDER until one runs, so the next one up
is taken to have failed.
"""

import json
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

PROGRAMS = Path(__file__).parent.resolve() / "programs"
GPUWATCH = Path(sys.argv[1]).resolve() / "gpuwatch"
STARTS = tuple(sys.argv[2:]) or ("",)
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
# A program, the words before its figure, the published figure, and the error that is allowed.
FIGURES = [
    ("llama_qlora qlora sharded 4 --old-loss", "reserved", 11.22, 0.15),
    ("llama_qlora qlora sharded 10 --old-loss", "reserved", 20.97, 0.05),
    ("llama_qlora qlora whole 8 --old-loss", "reserved", 20.94, 0.05),
    ("llama_qlora lora sharded 4 --old-loss", "reserved", 16.14, 0.05),
    ("llama_qlora lora sharded 6 --old-loss", "reserved", 21.35, 0.05),
]
LADDER = [16, 24, 32, 48, 64, 96, 128, 192, 256]
BATCHES = [
    ("resnet152", 224, 192),
    ("resnet200", 224, 128),
    ("resnext101_32x8d", 224, 128),
    ("senet154", 224, 96),
    ("densenet161", 224, 128),
    ("inception_v4", 299, 192),
    ("efficientnet_b4", 320, 96),
    ("efficientnet_b5", 456, 32),
    ("regnety_160", 224, 192),
    ("convnext_base", 224, 128),
    ("convnext_large", 224, 96),
    ("vit_base_patch16_224", 224, 192),
    ("vit_base_patch16_384", 384, 32),
    ("vit_large_patch16_224", 224, 64),
    ("swin_base_patch4_window7_224", 224, 128),
    ("mixer_l16_224", 224, 96),
]


def output_of(*words):
    done = subprocess.run([GPUWATCH, *map(str, words)], capture_output=True, text=True)
    if not done.stdout:
        print(*words, f"ended with status {done.returncode}:\n{done.stderr}", file=sys.stderr)
    return done.stdout


@cache
def simulate(name):
    stem, *options = name.split()
    program = PROGRAMS / f"{stem}.py"
    spec = re.search(r"# spec: (.+)", program.read_text())[1]
    launcher = [*TORCHRUN, "--nproc-per-node=2"] if spec.startswith("2x") else []
    return output_of("simulate", spec, sys.executable, *launcher, program, *options)


def figure_holds(row):
    name, label, published, allowed = row
    found = re.search(rf"{label} ([\d.]+)", simulate(name))
    simulated = float(found[1]) if found else math.nan
    error = simulated / published - 1
    print(f"{name:<46} {label:<13} {published:>9} {simulated:>9.6g} {error:+.2%}", flush=True)
    return abs(error) <= allowed


def verdicts(row):
    model, size, batch = row
    command = ["fit", "--gpu", "rtx3090", "--format", "json", sys.executable]
    command += [PROGRAMS / "timm_step.py", model, size]
    at, above = (
        json.loads(output_of(*command, n)) for n in (batch, LADDER[LADDER.index(batch) + 1])
    )
    needs = (at["needs_bytes"] or 0) / 2**30
    print(f"{model:<30} {batch:>4} {needs:5.1f} GiB {at['fits']:<6} {above['fits']}", flush=True)
    return at["fits"], above["fits"]


def batches_hold(pool):
    published, next_up = zip(*pool.map(verdicts, BATCHES))
    in_order = set(published) <= {"yes", "tight"} and set(next_up) <= {"tight", "no"}
    return in_order and published.count("yes") >= 12


with ThreadPoolExecutor(2) as pool:
    results = list(pool.map(figure_holds, [row for row in FIGURES if row[0].startswith(STARTS)]))
    if "timm".startswith(STARTS):
        results.append(batches_hold(pool))
sys.exit(not all(results) if results else "no row starts that way")
