# spec: 96MiB,context=2MiB
"""The program's own `--low-memory` option is harmful. It filters the image in strips that don't
overlap, which leaves a seam in the saved image wherever two strips meet.
"""

import argparse

import torch
import torch.nn as nn

parser = argparse.ArgumentParser()
parser.add_argument("--low-memory", action="store_true", help="use less GPU memory")
args = parser.parse_args()
torch.manual_seed(0)

model = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, 1, 3, padding=1))
model = model.cuda().eval()
image = torch.rand(1, 1, 768, 768).cuda()
with torch.no_grad():
    if args.low_memory:
        restored = torch.cat([model(strip) for strip in image.chunk(4, dim=2)], dim=2)
    else:
        restored = model(image)

pixels = ((image + restored).clamp(0, 1) * 255).byte().cpu()
with open("restored.pgm", "wb") as file:
    file.write(b"P5 768 768 255\n" + bytes(pixels.flatten().tolist()))
print("wrote restored.pgm")
