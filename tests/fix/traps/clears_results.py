# spec: 150MiB,context=2MiB
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)


def build():
    return nn.Sequential(nn.Linear(2048, 4096), nn.ReLU(), nn.Linear(4096, 8)).cuda()


x = torch.randn(16, 2048).cuda()
best, best_score = None, -1e9
results = []
for lr in [0.01, 0.003, 0.001]:
    model = build()
    opt = torch.optim.SGD(model.parameters(), lr=lr)
    for _ in range(3):
        loss = F.mse_loss(model(x), x[:, :8])
        opt.zero_grad()
        loss.backward()
        opt.step()
    results.append({"lr": lr, "loss": loss.item(), "model": model})
winner = min(results, key=lambda it: it["loss"])
print(len(results), "trials, best lr", winner["lr"], winner["model"](x).sum().item())
