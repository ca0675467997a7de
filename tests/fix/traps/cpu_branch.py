# spec: 150MiB,context=2MiB
import torch
import torch.nn as nn

torch.manual_seed(0)
model = nn.Linear(16, 1024).cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
bank = []
for _ in range(60):
    f = model(torch.randn(1024, 16).cuda())
    loss = f.square().mean()
    if loss.item() > 0.2 and bank:  # replay while the loss is high
        loss = loss + (f * bank[-1]).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    bank.append(f.detach())
print("loss", loss.item(), len(bank))
