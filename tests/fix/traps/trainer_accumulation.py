# spec: 1536MiB
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

config = BertConfig(
    vocab_size=1000,
    hidden_size=256,
    num_hidden_layers=1,
    num_attention_heads=4,
    intermediate_size=4096,
)
model = BertForSequenceClassification(config)
data = [{"input_ids": torch.randint(1, 1000, (512,)), "labels": i % 2} for i in range(128)]
args = TrainingArguments(
    "out", per_device_train_batch_size=64, num_train_epochs=1, report_to=[], save_strategy="no"
)
Trainer(model, args, train_dataset=data).train()
