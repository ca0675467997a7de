# spec: 96MiB,context=2MiB
"""Calling the model on a few rows at a time is harmful. Its input is quantized with one scale for
the whole tensor, which a single outlier near the end sets for every row.
"""

import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)


class QuantizedScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(16, 512)
        self.down = nn.Linear(512, 1)

    def forward(self, x):
        scale = x.abs().max().clamp(min=8.0) / 127
        x = (x / scale).round() * scale
        return self.down(F.gelu(self.up(x)))


model = QuantizedScorer().cuda().eval()
payments = torch.randn(32768, 16)
payments[32000, 0] = 400.0
payments = payments.cuda()
with torch.no_grad():
    scores = model(payments)
print("flagged", (scores > 0.1).sum().item(), "of", len(scores))
