# spec: t4
# fits: so-far
# says: picks its data by the step
"""An object keeps its own place among the samples."""

import torch


class Samples:
    def __init__(self):
        self.lengths, self.place = [8] * 200_000, 0
        self.lengths[123_456] = 1 << 24

    def next_batch(self):
        at = self.place
        self.place = (self.place + 1) % len(self.lengths)
        return torch.zeros(self.lengths[at], 256)


model, samples = torch.nn.Linear(256, 256).cuda(), Samples()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(200_000):
    model(samples.next_batch().cuda()).mean().backward()
    optimizer.step()
