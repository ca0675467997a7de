"""Has two trials draw the same random numbers. A program with its own seed still sets that."""

from __future__ import annotations

from typing import Any

from .notes import starters


def seed(module: Any) -> None:
    def again() -> None:
        (getattr(module, "manual_seed", None) or module.seed)(0)

    starters.append(again)
    again()
