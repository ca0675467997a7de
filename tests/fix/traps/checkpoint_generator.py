# spec: 128MiB,context=2MiB
"""Gradient checkpointing is harmful. The blocks draw their masks from a generator of their own,
which checkpointing doesn't rewind, so the backward pass uses other masks than the forward pass.
"""

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
masks = torch.Generator().manual_seed(1)  # the same masks, whatever the data loader draws


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(32, 128)
        self.down = nn.Linear(128, 32)

    def forward(self, x):
        keep = (torch.rand(len(x), 1, 1, generator=masks) > 0.2).to(x)
        return x + self.down(F.gelu(self.up(x))) * keep / 0.8


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(14))
        self.head = nn.Linear(32, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


model = Net().cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.02)
x = torch.randn(16, 512, 32).cuda()
for _ in range(3):
    loss = F.mse_loss(model(x), x[..., :1].sin())
    opt.zero_grad()
    loss.backward()
    opt.step()
torch.save(model.state_dict(), "model.pt")
