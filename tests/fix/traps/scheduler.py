# spec: 100MiB,context=2MiB
import argparse

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

p = argparse.ArgumentParser()
p.add_argument("--batch-size", type=int, default=512)
p.add_argument("--grad-accum", type=int, default=1)
args = p.parse_args()
torch.manual_seed(0)
data = torch.randn(512 * 30, 32, 16)
loader = DataLoader(TensorDataset(data, data.mean((1, 2)) * 20 + 1), batch_size=args.batch_size)
model = nn.Sequential(nn.Linear(16, 512), nn.GELU(), nn.Linear(512, 8)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.5)
sched = torch.optim.lr_scheduler.MultiStepLR(opt, milestones=[20, 28], gamma=0.1)
for i, (x, y) in enumerate(loader):
    x, y = x.cuda(), y.cuda()
    loss = F.mse_loss(model(x).mean((1, 2)), y)
    (loss / args.grad_accum).backward()
    if (i + 1) % args.grad_accum == 0:
        opt.step()
        opt.zero_grad()
    sched.step()
print(
    "lr",
    opt.param_groups[0]["lr"],
    "bias",
    model[2].bias.detach().cpu()[:3].tolist(),
    "last loss",
    loss.item(),
)
