# spec: 96MiB,context=2MiB
"""Fused attention with the same mask is harmful. For the one user with no history, every key is
masked: this code then averages the values, where the fused kernel doesn't.
"""

import math

import torch
import torch.nn as nn

torch.manual_seed(0)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(64, 192)
        self.out = nn.Linear(64, 64)

    def forward(self, x, mask):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) / math.sqrt(q.size(-1))
        scores = scores.masked_fill(mask == 0, -1e9)
        weights = scores.softmax(dim=-1)
        mixed = weights @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


model = Attention().cuda().eval()
profiles = []
with torch.no_grad():
    for clicks in [2048, 700, 1500, 90, 0, 1200]:
        history = (torch.randn(1, 2048, 64) + 1).cuda()
        mask = (torch.arange(2048) < clicks).view(1, 1, 1, -1).cuda()
        profiles.append(model(history, mask).mean(1).cpu())
torch.save(torch.cat(profiles), "profiles.pt")
