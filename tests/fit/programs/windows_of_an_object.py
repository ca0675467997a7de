# spec: t4
# fits: yes
"""An object cuts windows of one size out of a text, and has a rate for each step."""

import torch


class Windows:
    def __init__(self):
        self.text, self.place = torch.zeros(200_008, 256), 0
        self.rates = [0.1] * 200_001

    def next_batch(self):
        self.place += 1
        return self.text[self.place : self.place + 8] * self.rates[self.place]


model, windows = torch.nn.Linear(256, 256).cuda(), Windows()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(200_000):
    model(windows.next_batch().cuda()).mean().backward()
    optimizer.step()
