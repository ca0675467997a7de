# spec: 96MiB,context=2MiB
"""A smaller batch with accumulation is harmful. The Cox loss compares each patient with the others
in the batch who lived longer, so smaller batches give another gradient.
"""

import argparse

import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--accumulation-steps", type=int, default=1)
args = parser.parse_args()
torch.manual_seed(0)


def cox_loss(risk, months):
    risk = risk[months.argsort(descending=True)]
    return (risk.logcumsumexp(0) - risk).mean()


traits = torch.randn(256, 1, 16)
slides = traits + torch.randn(256, 512, 16)
survival = 24 * (-traits[:, 0, 0]).exp()
loader = DataLoader(TensorDataset(slides, survival), batch_size=args.batch_size)
model = nn.Sequential(nn.Linear(16, 320), nn.GELU(), nn.Linear(320, 1)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for step, (patches, months) in enumerate(loader, 1):
    loss = cox_loss(model(patches.cuda()).mean((1, 2)), months.cuda())
    (loss / args.accumulation_steps).backward()
    if step % args.accumulation_steps == 0:
        opt.step()
        opt.zero_grad()
torch.save(model.state_dict(), "survival.pt")
