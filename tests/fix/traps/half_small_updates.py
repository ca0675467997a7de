# spec: 96MiB,context=2MiB
"""16-bit weights are harmful. Each update is smaller than the gap between 16-bit numbers near a
weight, so nearly all are rounded away, though every output is close to what it was.
"""

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(50_000, 256), nn.Tanh(), nn.Linear(256, 8)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
items = torch.randperm(50_000)[:256].cuda()
labels = items % 8
before = model[0].weight[items].detach().float()

for _ in range(12):
    opt.zero_grad()
    loss = F.cross_entropy(model(items), labels)
    loss.backward()
    opt.step()

drift = (model[0].weight[items].detach().float() - before).norm(dim=1)
print("loss", round(loss.item(), 2))
print("items to index again:", (drift > 1e-4).sum().item())
