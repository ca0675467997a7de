# spec: t4
# fits: yes
# most_steps: 70
"""Trainer adds up its work at every tenth step, which is no accumulation of gradients."""

import time

from trainer import run
from transformers import TrainerCallback


class Slow(TrainerCallback):
    def on_step_end(self, *arguments, **options):
        time.sleep(0.3)


run([Slow()], rows=400, gradient_accumulation_steps=1, logging_steps=10, save_strategy="no")
