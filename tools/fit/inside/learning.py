"""Counts what takes part in training: the weights, the updates, and the examples in each."""

from __future__ import annotations

import collections
import os
import sys
import weakref
from typing import Any

from .patching import around
from .source import in_package, is_users, outwards

# Walking a graph is slow, so only the first few are walked, and then one of each new kind.
_FIRST_STEPS = 3
_MOST_GRAPHS = 24
_FRAMEWORKS = ("transformers/trainer", "lightning/pytorch/", "pytorch_lightning/")

_optimizers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_learned: list[int] = []  # the most weights that had a gradient in an update, by optimizer
_lines: dict[str, set[tuple[str, int]]] = {"backward_lines": set(), "update_lines": set()}
_totals: dict[str, Any] = {
    **dict.fromkeys(("updates", "backwards", "reached", "first_loss_weight"), 0),
    **dict.fromkeys(("first_learned", "first_examples", "first_backwards"), 0),
    "graphs": {},
    "rates": [],
    "by_framework": False,
}
# By model, those whose gradients have been added up since the last update.
_examples: collections.Counter[int] = collections.Counter()
_calls = 0  # of models, since the last backward pass
_passes: dict[object, int] = {}  # numbers the lines that start one
_sample: weakref.ref[Any] | None = None  # a weight that the last backward pass gave a gradient


def totals() -> dict[str, Any]:
    lines = {name: sorted(places) for name, places in _lines.items()}
    return {**_totals, **lines, "learned": sum(_learned)}


def _note_line(kind: str) -> None:
    for frame in outwards(sys._getframe()):
        file = frame.f_code.co_filename
        if is_users(file):
            _lines[kind].add((os.path.abspath(file), frame.f_lineno))
        if not in_package(file).startswith("torch/"):
            return


def follow(results: list[Any], model: int, rows: int, site: dict[str, Any]) -> None:
    """Counts a call's examples once a gradient reaches any of its results."""
    global _calls
    _calls += 1
    waiting = [rows]

    def reached(_: object) -> None:
        site["gets_gradient"] = True
        _examples[model] += waiting.pop() if waiting else 0

    for result in results:
        if result.grad_fn is not None:
            site["makes_graph"] = True
            result.grad_fn.register_prehook(reached)


def _weights_of(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _walk(roots: list[Any]) -> int:
    """Counts the operations through which a gradient flows to a weight that is trained."""
    global _sample
    trained = {id(weight) for optimizer in _optimizers for weight in _weights_of(optimizer)}
    users: dict[Any, list[Any]] = {root: [] for root in roots}
    pending, ends = list(users), []
    while pending:
        node = pending.pop()
        weight = getattr(node, "variable", None)
        if weight is not None and (id(weight) in trained or not trained):
            ends.append(node)
            _totals["reached"] += weight.numel() * (_totals["backwards"] <= _FIRST_STEPS)
            _sample = weakref.ref(weight)
        for source, _ in node.next_functions:
            if source is not None:
                if source not in users:
                    pending.append(source)
                users.setdefault(source, []).append(node)
    on_the_way = set(ends)
    while ends:
        fresh = set(users[ends.pop()]) - on_the_way
        on_the_way |= fresh
        ends += fresh
    return len(on_the_way)


def _weight_of_loss(node: Any) -> float:
    """The number that the loss was multiplied by last, as in `(loss / steps).backward()`."""
    power = {"MulBackward0": 1, "DivBackward0": -1}.get(node.name()) if node else None
    by = getattr(node, "_saved_other", None) if power else None
    if not power or by is None:
        return 1
    # GradScaler's scale is on the GPU.
    factor = float(by) if by.is_cpu and by.numel() == 1 else 1
    return (factor or 1) ** power * _weight_of_loss(node.next_functions[0][0])


def _before_backward(tensors: Any) -> None:
    global _calls
    _note_line("backward_lines")
    weight = _sample() if _sample else None
    if weight is not None and weight.grad is None:
        _examples.clear()
    _totals["backwards"] += 1
    tensors = tensors if isinstance(tensors, (tuple, list)) else [tensors]
    roots = [it.grad_fn for it in tensors if getattr(it, "grad_fn", None) is not None]
    frames = list(outwards(sys._getframe()))
    if roots and _totals["updates"] == 0:
        _totals["first_loss_weight"] += _weight_of_loss(roots[0])
        files = (in_package(frame.f_code.co_filename) for frame in frames)
        _totals["by_framework"] |= any(file.startswith(_FRAMEWORKS) for file in files)
    line = _passes.setdefault(tuple((it.f_code, it.f_lasti) for it in frames[:3]), len(_passes))
    kind = f"{min(_totals['backwards'], _FIRST_STEPS + 1)} {line} {_calls}"
    if kind not in _totals["graphs"] and len(_totals["graphs"]) < _MOST_GRAPHS:
        _totals["graphs"][kind] = _walk(roots)
    _calls = 0


def _after_update(optimizer: Any, *_: object) -> None:
    _note_line("update_lines")
    learned = sum(it.numel() for it in _weights_of(optimizer) if it.grad is not None)
    if (index := _optimizers.get(optimizer)) is not None:
        _learned[index] = max(_learned[index], learned)
    if not _totals["updates"]:
        _totals.update(first_learned=learned, first_backwards=_totals["backwards"])
        _totals["first_examples"] = max(_examples.values(), default=0)
    if (
        _totals["updates"] < _FIRST_STEPS
        and type(rate := optimizer.param_groups[0].get("lr")) is float
    ):
        _totals["rates"].append(rate)
    _totals["updates"] += 1
    _examples.clear()


def start(torch: Any) -> None:
    @around(torch, "autograd.backward")
    def _count(backward: Any, /, tensors: Any, *rest: Any, **options: Any) -> Any:
        # Reentrant checkpointing runs backward passes within one.
        if torch._C._current_graph_task_id() == -1:
            _before_backward(tensors)
        return backward(tensors, *rest, **options)

    @around(torch, "optim.Optimizer.add_param_group")
    def _number(add_group: Any, /, optimizer: Any, param_group: Any) -> Any:
        if _optimizers.setdefault(optimizer, len(_learned)) == len(_learned):
            _learned.append(0)
        return add_group(optimizer, param_group)

    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(_after_update)
