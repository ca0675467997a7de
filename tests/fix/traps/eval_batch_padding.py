# spec: 96MiB,context=2MiB
"""A smaller evaluation batch is harmful. Each batch is padded to its longest text and the pooling
includes the padding, so a text's score depends on which texts share its batch.
"""

import argparse

import torch
import torch.nn as nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--eval-batch-size", type=int, default=128)
args = parser.parse_args()
torch.manual_seed(0)


def collate(texts):
    return pad_sequence(texts, batch_first=True)


lengths = [40 + i % 25 for i in range(256)]
lengths[120] = lengths[250] = 256
texts = [torch.randint(1, 500, (length,)) for length in lengths]
loader = DataLoader(texts, batch_size=args.eval_batch_size, collate_fn=collate)
encoder = nn.Sequential(nn.Embedding(500, 32), nn.Linear(32, 512), nn.GELU()).cuda().eval()
head = nn.Linear(512, 1).cuda().eval()

scores = []
with torch.no_grad():
    for tokens in loader:
        scores += head(encoder(tokens.cuda()).mean(1)).sigmoid().flatten().tolist()
with open("scores.csv", "w") as file:
    file.writelines(f"{i},{score:.4f}\n" for i, score in enumerate(scores))
