"""Computes on the CPU the operators that PyTorch has only for a GPU, or has there in another form.

stand_in_for() gives a function that takes the operator, and then the operator's own arguments.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

torch: Any = sys.modules["torch"]
_tree_map = sys.modules["torch.utils._pytree"].tree_map

HALVES = (torch.float16, torch.bfloat16)
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "convolution", "convolution_backward"}


def _widened(kernel: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A GPU adds up in 32 bits, and most CPUs would be very slow in 16."""
    wide = _tree_map(lambda it: it.float() if torch.is_tensor(it) else it, arguments)
    results = kernel(*wide, **options)
    return _tree_map(lambda it: None if it is None else it.to(arguments[0].dtype), results)


def _softmax(operator: Any, scores: Any, dim: int, to_float: bool) -> Any:
    return operator(scores.float() if to_float else scores, dim, False)


def _softmax_backward(operator: Any, gradient: Any, output: Any, dim: int, dtype: Any) -> Any:
    return operator(gradient, output, dim, gradient.dtype).to(dtype)


def _lstm_cell(given: Any, hidden: Any, cell: Any, bias: Any = None, other_bias: Any = None) -> Any:
    gates = given + hidden if bias is None else given + hidden + bias + other_bias
    admit, keep, new, show = gates.chunk(4, 1)
    admit, keep, new, show = admit.sigmoid(), keep.sigmoid(), new.tanh(), show.sigmoid()
    cell = keep * cell + admit * new
    return show * cell.tanh(), cell, torch.cat([admit, keep, new, show], 1)


def _lstm_cell_backward(
    to_hidden: Any, to_cell: Any, before: Any, after: Any, gates: Any, has_bias: bool
) -> Any:
    admit, keep, new, show = gates.chunk(4, 1)
    to_hidden, to_cell = (0 if it is None else it for it in (to_hidden, to_cell))
    to_cell = to_cell + to_hidden * show * (1 - after.tanh() ** 2)
    parts = [
        to_cell * new * admit * (1 - admit),
        to_cell * before * keep * (1 - keep),
        to_cell * admit * (1 - new**2),
        to_hidden * after.tanh() * show * (1 - show),
    ]
    to_gates = torch.cat(parts, 1)
    return to_gates, to_cell * keep, to_gates.sum(0) if has_bias else None


def _gru_cell(given: Any, hidden: Any, state: Any, bias: Any = None, other_bias: Any = None) -> Any:
    if bias is not None:
        given, hidden = given + bias, hidden + other_bias
    reset, keep, _ = (given + hidden).sigmoid().chunk(3, 1)
    recalled = hidden.chunk(3, 1)[2]
    new = (given.chunk(3, 1)[2] + reset * recalled).tanh()
    return new + keep * (state - new), torch.cat([reset, keep, new, state, recalled], 1)


def _gru_cell_backward(gradient: Any, saved: Any, has_bias: bool) -> Any:
    reset, keep, new, state, recalled = saved.chunk(5, 1)
    to_new = gradient * (1 - keep) * (1 - new**2)
    both = [to_new * recalled * reset * (1 - reset), gradient * (state - new) * keep * (1 - keep)]
    to_gates = torch.cat([*both, to_new], 1), torch.cat([*both, to_new * reset], 1)
    return *to_gates, gradient * keep, *(it.sum(0) if has_bias else None for it in to_gates)


_CELLS: dict[str, Callable[..., Any]] = {
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
}


def stand_in_for(name: str, arguments: Any, options: Any) -> Callable[..., Any] | None:
    """Gives None where PyTorch's own kernel for the CPU serves."""
    if "out" in options:
        return None
    if name in ("_softmax", "_log_softmax"):
        return _softmax
    if name.endswith("softmax_backward_data"):
        return _softmax_backward
    if name in _CELLS:
        return lambda _, *given: _CELLS[name](*given)
    return _widened if name in PRODUCTS and arguments[0].dtype in HALVES else None
