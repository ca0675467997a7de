# spec: 200MiB,context=2MiB
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Sequential(
    *[m for i in range(8) for m in (nn.Linear(16 if i == 0 else 128, 128), nn.GELU())]
).cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(4):
    x = torch.randn(3 * 8192, 16).cuda()
    z = model(x)
    a, p, n = z.chunk(3)
    loss = F.triplet_margin_loss(a, p, n)
    if loss.item() > 0:  # no active triplets, no update
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(loss.item())
