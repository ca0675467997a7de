# spec: 96MiB,context=2MiB
"""Detaching the kept validation losses is harmful. They are later differentiated to tune the
temperature, which would then learn from its prior alone.
"""

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 512)).cuda().eval()
model.requires_grad_(False)
log_temperature = nn.Parameter(torch.tensor(0.3).cuda())
opt = torch.optim.SGD([log_temperature], lr=0.5)
batches = [(torch.randn(1024, 16) * 8, torch.randint(512, (1024,))) for _ in range(30)]

for epoch in range(2):
    losses = []
    for x, y in batches:
        logits = model(x.cuda()) / log_temperature.exp()
        loss = F.cross_entropy(logits, y.cuda())
        losses.append(loss)
    objective = sum(losses) / len(losses) + 0.1 * log_temperature.square()
    opt.zero_grad()
    objective.backward()
    opt.step()
    print("epoch", epoch, "done")
torch.save({"temperature": log_temperature.detach().exp().cpu()}, "calibration.pt")
