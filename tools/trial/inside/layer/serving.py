"""Lets vLLM's requests end, on a GPU that runs no kernels."""

from __future__ import annotations

from ..patching import around

TYPE_CHECKING = False  # importing `typing` would slow the start of every process
if TYPE_CHECKING:
    from typing import Any


def sample_one_token(batches: Any) -> None:
    """A kernel counts the tokens that a step has made. With none, vLLM would go on for ever."""

    @around(batches, "get_num_sampled_and_rejected")
    def _(count: Any, /, *arguments: Any, **options: Any) -> Any:
        sampled, rejected = count(*arguments, **options)
        return sampled.new_ones(sampled.shape), rejected
