"""Programs whose steps are timed with and without spilling. Usage: paces.py NAME [STEPS]

It prints each step's time and result. On the simulated GPU it also prints how many bytes of each
step's matrix products were on host pages.
"""

import ctypes
import json
import os
import sys
import time

import torch
from torch import nn
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM  # noqa: F401

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
# torch.use_deterministic_algorithms would import the compiler.
torch._C._set_deterministic_algorithms(True)
torch.utils.deterministic.fill_uninitialized_memory = False
torch.manual_seed(0)


def llama(layers):
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16}
    with torch.device("cuda"):
        config = LlamaConfig(num_hidden_layers=layers, **sizes)
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def language(long_step=None, idle_layers=0):
    idle = llama(idle_layers) if idle_layers else None
    model = llama(8)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step(number, _idle=idle):
        tokens = torch.randint(32000, (4, 2048 if number == long_step else 1024), device="cuda")
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def leak():
    layers = [nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(8)]
    model, kept = nn.Sequential(*layers).requires_grad_(False), []

    def step(_):
        for _ in range(10):
            kept.append(model(torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)))
        # The oldest is read again only at the end, from wherever it is by then.
        return kept[0 if len(kept) == 10 * STEPS else -1].float().sum().item()

    return step


def multiplied_on_host():
    """The simulated GPU's count, which is the last field but one of its gpuwatchTrial."""
    if "GPUWATCH_SIMULATED" not in os.environ:
        return 0
    with open("/proc/self/maps") as maps:
        path = next(line.split()[-1] for line in maps if "libtensorvalues" in line)
    return (ctypes.c_int64 * 13).in_dll(ctypes.CDLL(path), "gpuwatchTrial")[11]


PROGRAMS = {
    "language": language,
    "long-batch": lambda: language(long_step=4),
    "idle-model": lambda: language(idle_layers=24),
    "leak": leak,
}
STEPS = int(sys.argv[2]) if sys.argv[2:] else 12
step = PROGRAMS[sys.argv[1]]()
rows = []
for number in range(STEPS):
    before, start = multiplied_on_host(), time.perf_counter()
    value = step(number)
    rows.append(
        (round((time.perf_counter() - start) * 1000, 1), value, multiplied_on_host() - before)
    )
figures = dict(zip(["ms", "values", "multiplied_on_host"], zip(*rows)))
free, _ = torch.cuda.mem_get_info()
peak, reserved = torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved()
print(json.dumps(figures | {"peak": peak, "reserved": reserved, "free": free}))
