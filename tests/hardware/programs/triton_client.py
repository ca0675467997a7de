"""Compiles and runs a kernel, then benchmarks it with no room for Triton's own buffer."""

import torch
import triton
import triton.language as tl

MiB = 1 << 20


@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 7)


def launch():
    fill[(held.numel() // 1024,)](held, BLOCK=1024)


held = torch.empty(16 * MiB, dtype=torch.int32, device="cuda")  # held
launch()
print(held[-1].item(), flush=True)
rest = torch.empty(torch.cuda.mem_get_info()[0] - 128 * MiB, dtype=torch.uint8, device="cuda")
triton.testing.do_bench(launch)  # too much
