"""The driver calls inside runtime calls: tracing them, and comparing two traces."""

import json
import re
from pathlib import Path

from harness import native

PROBES = Path(__file__).parent / "programs"
FIXTURE = Path(__file__).parent / "call-order.json"

PROGRAMS = [
    "cudaSetDevice cudaMalloc cudaFree cudaDeviceReset cudaMalloc",
    "cudaGetDeviceCount cudaMalloc",
    "cudaInitDevice cudaSetDevice",
]

# Calls that start CUDA, or change contexts or memory. How often a runtime asks questions is its
# own affair.
MATTERS = re.compile(
    r"cuInit|cuDevicePrimaryCtx(Retain|Release|Reset)"
    r"|cuCtx(Create|Destroy|Attach|Detach|SetCurrent|PushCurrent|PopCurrent)"
    r"|cuMem(Alloc\w*|HostAlloc|Free\w*|Create|Release|Map|Unmap)"
)


def parse(output):
    """Calls after the last step, which are those at exit, become a step named "exit"."""
    steps, calls = [], []
    for kind, name, first, second in re.findall(r"^(call|step) (\w+) (\d+) (\d+)$", output, re.M):
        if kind == "call":
            calls.append(f"{name}@{first}={second}")
        else:
            steps.append(
                {"step": name, "result": int(first), "context": second == "1", "calls": calls}
            )
            calls = []
    return [*steps, {"step": "exit", "calls": calls}]


def trace(machine, program):
    preload = f"{native('libcall_tracer.so')} {machine.env.get('LD_PRELOAD', '')}"
    command = [PROBES / "runtime_steps.py", *program.split()]
    result = machine.preload(*command, watched=False, env={"LD_PRELOAD": preload})
    assert result.status == 0, result
    return parse(result.stdout)


def succeeded(step):
    return [call.split("@")[0] for call in step["calls"] if call.endswith("=0")]


def outline(steps):
    """What two traces must agree on. Calls at exit race with the driver's own shutdown."""
    return [
        (s["step"], s["result"], s["context"], list(filter(MATTERS.fullmatch, succeeded(s))))
        for s in steps
        if s["step"] != "exit"
    ]


def hardware_traces(path):
    saved = json.loads(path.read_text())
    if saved["ran_on"] != "hardware":
        raise ValueError(f"{path.name} was not made on hardware")
    return saved["programs"]
