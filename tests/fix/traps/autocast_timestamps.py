# spec: 120MiB,context=2MiB
"""Autocast is harmful. The first layer turns times of up to a day, in seconds, into phases, and 16
bits can't hold those to within a period, so the features become noise.
"""

import torch
import torch.nn as nn

torch.manual_seed(0)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.phase = nn.Linear(1, 512)
        self.head = nn.Linear(512, 1)
        nn.init.uniform_(self.phase.weight, 0.01, 0.5)

    def forward(self, seconds):
        features = self.phase(seconds).sin()
        return self.head(features)


model = Forecaster().cuda().eval()
seconds = torch.linspace(0, 60_000, 32_768)[:, None].cuda()
with torch.no_grad():
    load = model(seconds)
print("peak at second", int(seconds[load.argmax()].item()))
torch.save(load.float().cpu(), "forecast.pt")
