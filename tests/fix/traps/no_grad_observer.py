# spec: 96MiB,context=2MiB
"""Putting the warm-up pass under no_grad() is harmful. The observers take no_grad() to mean
evaluation and record nothing, so the exported ranges stay at their defaults.
"""

import torch
import torch.nn as nn

torch.manual_seed(0)


class RangeObserver(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("limit", torch.tensor(6.0))

    def forward(self, x):
        if torch.is_grad_enabled():  # keep evaluation data out of the ranges
            self.limit.lerp_(x.detach().amax(), 0.5)
        return x


def layer(inputs):
    return nn.Sequential(nn.Linear(inputs, 128), nn.GELU(), RangeObserver())


model = nn.Sequential(layer(16), *[layer(128) for _ in range(15)]).cuda()
for _ in range(3):
    x = torch.randn(8192, 16).cuda()
    level = model(x).abs().mean().item()
    print("warm-up activation", round(level, 5))
torch.save(model.state_dict(), "for_quantization.pt")
