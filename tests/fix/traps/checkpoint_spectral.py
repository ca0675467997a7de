# spec: 160MiB,context=2MiB
import random

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
random.seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.utils.spectral_norm(nn.Linear(32, 128))
        self.down = nn.utils.spectral_norm(nn.Linear(128, 32))

    def forward(self, x):
        return x + self.down(F.gelu(self.up(x)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(12))
        self.head = nn.Linear(32, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


model = Net().cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.02)
x = (torch.randn(64, 256, 32) + 1).cuda()
y = x[..., :1].sin()
for _ in range(4):
    loss = F.mse_loss(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train", round(loss.item(), 5))
model.eval()
with torch.no_grad():
    print("eval", round(F.mse_loss(model(x), y).item(), 5))
