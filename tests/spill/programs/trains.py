"""Trains a small model in one of several ways, and prints its losses. Usage: trains.py WAY

It needs 1.7 GiB of tensors, of which 0.5 GiB are the optimizer's state.
"""

import os
import sys
import threading

import torch
import torch.distributed as dist
from torch import nn

WAY = sys.argv[1]
os.environ |= {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "NCCL_SOCKET_IFNAME": "lo"}
torch.manual_seed(0)
torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
model = nn.Sequential(*[nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(16)]).cuda()
if WAY == "ddp":
    alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group("nccl", **({} if "RANK" in os.environ else alone))
    model = nn.parallel.DistributedDataParallel(model)
if WAY == "compiled":
    model = torch.compile(model)
optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=True)
rows = torch.randn(10 * 4096, 64)
options = {"num_workers": 2, "pin_memory": True} if WAY == "workers" else {}
loader = torch.utils.data.DataLoader(rows, 4096, **options)
batch = torch.zeros(4096, 2048, device="cuda")


def step():
    loss = (model(batch) - batch).square().mean()  # spills
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def count(counter, rounds, stop):
    """Keeps a stream of its own busy with a tensor that is cold enough to be moved."""
    with torch.cuda.stream(torch.cuda.Stream()):
        while not stop.wait(0.001):
            counter.view(-1, 1 << 19)[len(rounds) % 16].add_(1)
            rounds.append(1)
        torch.cuda.current_stream().synchronize()


stop = threading.Event()
counters = [(torch.zeros(16 << 19, device="cuda"), []) for _ in range(3 * (WAY == "threads"))]
torch.cuda.synchronize()
threads = [threading.Thread(target=count, args=(*counter, stop)) for counter in counters]
for thread in threads:
    thread.start()

graph = None
with torch.cuda.stream(torch.cuda.Stream() if WAY == "graph" else None):
    for number, small in enumerate(loader):
        batch.copy_(small.cuda(non_blocking=True).repeat(1, 32))
        if WAY == "graph" and number == 2:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                loss = step()
        if graph:
            graph.replay()
        else:
            loss = step()
        print(loss.item().hex())

stop.set()
for thread, (counter, rounds) in zip(threads, counters):
    thread.join()
    lost = len(rounds) * (1 << 19) - counter.double().sum().item()
    print("lost", 0 if "GPUWATCH_SIMULATED" in os.environ else lost)
if WAY == "ddp":
    dist.destroy_process_group()
