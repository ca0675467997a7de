# spec: 96MiB,context=2MiB
"""Clearing the cache of projections is harmful. They are random, so a camera that comes back late
in the stream gets a new one, and its signature no longer matches its first.
"""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
cache = {}


def signature(camera, frame):
    if camera not in cache:
        cache[camera] = torch.randn(1024, 512, device="cuda")
    return F.normalize(frame @ cache[camera], dim=0)


scenes = torch.randn(56, 1024)
stream = [*range(56), 3, 17]
first_seen = {}
for camera in stream:
    current = signature(camera, scenes[camera].cuda()).cpu()
    reference = first_seen.setdefault(camera, current)
    if torch.dot(current, reference) < 0.9:
        print("camera", camera, "has moved")
print("checked", len(stream), "frames")
