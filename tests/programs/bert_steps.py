"""Trains BERT, and stops between steps to print PyTorch's counters and wait for a line."""

import json
import sys

import torch
from transformers import BertConfig, BertForSequenceClassification


def pause():
    counters = {
        "allocated": torch.cuda.memory_allocated(),
        "peak": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.memory_reserved(),
        "count": torch.cuda.memory_stats()["allocation.all.allocated"],
    }
    print(json.dumps(counters), flush=True)
    sys.stdin.readline()


with torch.device("cuda"):
    model = BertForSequenceClassification(BertConfig())  # weights
if "--checkpointing" in sys.argv:
    model.gradient_checkpointing_enable()
model.train()
optimizer = torch.optim.AdamW(model.parameters())
for length in [128, 64]:
    ids = torch.full((8, length), 7, device="cuda")  # input
    loss = model(ids, labels=ids[:, 0] * 0).loss  # forward
    loss.backward()  # backward
    optimizer.step()  # optimizer
    pause()
    optimizer.zero_grad()
torch.cuda.empty_cache()
pause()
