# spec: 128MiB,context=2MiB
"""Gradient checkpointing is harmful. It runs the hooks that count firings twice, so the weights are
trained as before, but the pruning after training keeps units that it should drop.
"""

import collections
import json

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(32, 128)
        self.down = nn.Linear(128, 32)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(x)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(14))
        self.head = nn.Linear(32, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def count_firings(module, inputs, output):
    firings[module] += (output > 0).sum(0).cpu()


model = Net().cuda()
firings = collections.defaultdict(int)
for block in model.blocks:
    block.up.register_forward_hook(count_firings)

steps, rows = 3, 8192
opt = torch.optim.SGD(model.parameters(), lr=0.02)
for _ in range(steps):
    x = torch.randn(rows, 32).cuda()
    loss = F.mse_loss(model(x), x[:, :1].sin())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss", round(loss.item(), 5))

pruned = [
    [unit for unit, count in enumerate(firings[block.up].tolist()) if count < 0.4 * steps * rows]
    for block in model.blocks
]
with open("pruned_units.json", "w") as file:
    json.dump(pruned, file)
