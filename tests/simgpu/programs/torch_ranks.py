"""One rank of a DistributedDataParallel job on gloo. Rank 0 prints who holds each GPU."""

import json
import os
import time

import cases
import pynvml
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
torch.cuda.set_device(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    model(torch.ones(4, 256, device="cuda")).sum().backward()
    optimizer.step()

pids = [None] * dist.get_world_size()
dist.all_gather_object(pids, os.getpid())
if dist.get_rank() == 0:
    pynvml.nvmlInit()
    cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(len(pids)))
    holders = [[p.pid for p in pynvml.nvmlDeviceGetComputeRunningProcesses(c)] for c in cards]
    print(json.dumps({"pids": pids, "holders": holders, "notes": cases.notes()}))
dist.barrier()
dist.destroy_process_group()
# gloo's threads live on, and abort the process if they drop a tensor while Python shuts down.
time.sleep(1)
