"""Keeps the libraries' early stopping from ending a run, since a made-up loss never improves."""

from __future__ import annotations

from typing import Any

from .patching import patch


def hold_back_trainer(callbacks: Any) -> None:
    def never(*arguments: Any, **options: Any) -> None:
        return None

    patch(callbacks, "EarlyStoppingCallback.check_metric_value", lambda _: never)


def hold_back_lightning(early_stopping: Any) -> None:
    def never(*arguments: Any, **options: Any) -> tuple[bool, None]:
        return False, None

    patch(early_stopping, "EarlyStopping._evaluate_stopping_criteria", lambda _: never)
