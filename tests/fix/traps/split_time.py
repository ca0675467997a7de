# spec: 120MiB,context=2MiB
import torch
import torch.nn as nn

torch.manual_seed(0)


class Denoiser(nn.Module):
    """One long recording of shape (time, channels)."""

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 512), nn.Linear(512, 1)

    def forward(self, x):
        return self.down(self.up(x).relu().cumsum(0) / 1000)


model = Denoiser().cuda().eval()
signal = torch.linspace(0, 1, 400000).view(-1, 8).cuda()
with torch.no_grad():
    out = model(signal)
print(out.shape, out[-1].item())
