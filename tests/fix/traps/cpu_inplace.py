# spec: 150MiB,context=2MiB
import torch
import torch.nn as nn

torch.manual_seed(0)
model = nn.Linear(16, 1024).cuda().eval()
feats = []
with torch.no_grad():
    for _ in range(60):
        f = model(torch.randn(1024, 16).cuda())
        feats.append(f)
        f /= f.norm(dim=-1, keepdim=True)
print("mean norm", sum(it.norm(dim=-1).mean().item() for it in feats) / len(feats))
