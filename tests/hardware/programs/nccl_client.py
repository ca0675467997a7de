"""One rank: makes a communicator, holds NCCL's own memory, then asks it for too much."""

import ctypes
import os

import torch
import torch.distributed as dist

MiB, GiB = 1 << 20, 1 << 30
x = torch.ones(MiB, device="cuda")
alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
dist.init_process_group("nccl", **alone)
dist.all_reduce(x)  # communicator
torch.cuda.synchronize()

# PyTorch has loaded it.
allocate = ctypes.CDLL("libnccl.so.2", os.RTLD_NOLOAD).ncclMemAlloc
allocate.argtypes = [ctypes.POINTER(ctypes.c_void_p), ctypes.c_size_t]
print(allocate(ctypes.c_void_p(), 64 * MiB))  # held
print(allocate(ctypes.c_void_p(), 20 * GiB))  # too much
dist.destroy_process_group()
