# spec: 128MiB,context=2MiB
"""Deleting `baseline` after its last mention is harmful. The registry holds models weakly, so the
baseline drops out of the final ensemble.
"""

import weakref

import torch
import torch.nn as nn

torch.manual_seed(0)
registry = weakref.WeakValueDictionary()


def build(name):
    model = nn.Sequential(nn.Embedding(64_000, 256), nn.Tanh(), nn.Linear(256, 4)).cuda().eval()
    registry[name] = model
    return model


@torch.no_grad()
def ensemble(items):
    return torch.stack([model(items).softmax(-1) for model in registry.values()]).mean(0)


items = torch.randint(64_000, (256,)).cuda()
baseline = build("baseline")
with torch.no_grad():
    print("baseline spread", baseline(items).std().item())

candidate = build("candidate")
with torch.no_grad():
    print("candidate spread", candidate(items).std().item())
torch.save(ensemble(items).cpu(), "predictions.pt")
