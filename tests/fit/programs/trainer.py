"""transformers' Trainer on 400,000 rows, for the programs in this folder."""

import tempfile

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments


def pad(lengths):
    ids = torch.ones(len(lengths), max(lengths), dtype=torch.long)
    return {"input_ids": ids, "labels": ids}


def run(callbacks=(), rows=400_000, **options):
    shape = LlamaConfig(hidden_size=128, intermediate_size=256, num_hidden_layers=2)
    lengths = [100 + index * 37 % 400 for index in range(rows)]
    with tempfile.TemporaryDirectory() as folder:
        options = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4} | options
        trainer = Trainer(
            AutoModelForCausalLM.from_config(shape),
            TrainingArguments(folder, remove_unused_columns=False, report_to=[], **options),
            data_collator=pad,
            train_dataset=lengths,
            eval_dataset=lengths[:5000],
            callbacks=list(callbacks),
        )
        trainer.train()
    return trainer
