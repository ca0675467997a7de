# spec: 96MiB,context=2MiB
"""Keeping the embeddings on the CPU is harmful. Their noise then comes from the CPU's generator,
which changes both the noise and the seeded split that is drawn after it.
"""

import torch
import torch.nn as nn

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(16, 512), nn.Tanh()).cuda().eval()
records = torch.randn(50 * 1024, 16)

embeddings = []
with torch.no_grad():
    for batch in records.split(1024):
        embedding = encoder(batch.cuda())
        embeddings.append(embedding)

centroids = []
for shard in embeddings:
    private = shard + 0.5 * torch.randn_like(shard)
    centroids.append(private.mean(0).cpu())
torch.save(torch.stack(centroids), "centroids.pt")
print("held-out shards:", sorted(torch.randperm(len(centroids))[:5].tolist()))
