"""Edits of the lines that call a model, for code with no framework that would have an option."""

from __future__ import annotations

import ast
from typing import Any

from .request import (
    ROUNDING,
    SAME,
    attempt,
    conduct,
    facts,
    held_through,
    module_calls,
    propose,
)
from .texts import FUNCTIONS, Edit, File, NoEdit, at, calls_in, last_name, only

_LONGEST_FORWARD = 12  # in statements, from the model's call to the backward pass
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)


def _statement_of(file: File, call: ast.Call) -> ast.stmt:
    statement = next(it for it in file.outwards(call) if isinstance(it, ast.stmt))
    if not isinstance(statement, _SIMPLE):
        raise NoEdit
    return statement


def _matters(file: File, call: ast.Call) -> bool:
    return bool(5 * held_through(file, call) >= facts.step_bytes)


def propose_no_grad() -> None:
    """For calls that built a graph, which no gradient then went through."""
    calls = [it for it in module_calls() if it[2].outermost]
    trained = [call for _, call, site in calls if site.gets_gradient]
    for file, call, site in calls:
        with attempt:
            statement = _statement_of(file, call)
            is_alone = not any(it in trained for it in ast.walk(statement))
            if site.makes_graph and is_alone and _matters(file, call):
                edits = file.put_under(statement, statement, "with torch.no_grad():")
                title = f"torch.no_grad() around {file.text(call.func)}"
                propose(title, SAME, file.import_of("torch") + edits, waste=True)


def _checkpointed(file: File, call: ast.Call, site: Any) -> list[Edit]:
    begin, end = file.span(call.func)
    if file.bytes[end : end + 1] != b"(" or file.span(call)[0] != begin or not call.args:
        raise NoEdit
    is_sequence = site.sequence > 3 and len(call.args) == 1 and not call.keywords
    name = "checkpoint_sequential" if is_sequence else "checkpoint"
    segments = f"{max(round(site.sequence**0.5), 2)}, " if is_sequence else ""
    is_taken = any(
        it.id == name and not isinstance(it.ctx, ast.Load) for it in file.nodes(ast.Name)
    )
    is_taken |= any(it.arg == name for it in file.nodes(ast.arg))
    module = "torch.utils.checkpoint"
    return [
        *(file.import_of(module) if is_taken else file.import_of(module, name)),
        *file.edit(begin, begin, f"{module}.{name}(" if is_taken else f"{name}("),
        *file.edit(end, end + 1, f", {segments}"),
        *file.set_keywords(call, use_reentrant="False"),
    ]


def propose_checkpointing() -> None:
    """For the outermost function that runs several blocks of layers, one after another."""
    by_function: dict[ast.AST, list[tuple[File, ast.Call, Any]]] = {}
    for file, call, site in module_calls():
        if site.has_parts and (site.sequence > 3 or not site.outermost):
            by_function.setdefault(file.scope(call), []).append((file, call, site))

    def held(function: ast.AST) -> int:
        return sum(held_through(file, call) for file, call, _ in by_function[function])

    for function in sorted(reversed(by_function), key=held, reverse=True):
        calls = by_function[function]
        repeats = any(site.sequence > 3 or file.loops(call) for file, call, site in calls)
        if (repeats or len(calls) > 1) and 3 * held(function) >= facts.step_bytes:
            with attempt:
                name = function.name if isinstance(function, FUNCTIONS) else "the script"
                return propose(
                    f"checkpointing in {name} (line {getattr(function, 'lineno', 1)})",
                    SAME,
                    [edit for it in calls for edit in _checkpointed(*it)],
                    cost="Training is about a third slower.",
                )


def _scaling_gradients() -> list[Edit]:
    """Gradients in float16 vanish unless the loss is scaled up first."""
    if len(conduct.backward_lines) != 1 or len(conduct.update_lines) != 1:
        raise NoEdit
    (file, backward), (other, update) = at(conduct.backward_lines[0]), at(conduct.update_lines[0])
    loss, step = only(calls_in(backward, "backward")).func, only(calls_in(update, "step"))
    reads_gradients = any(it.attr == "grad" for it in file.nodes(ast.Attribute))
    if other is not file or reads_gradients or step.args or b"scaler" in file.bytes:
        raise NoEdit
    if not isinstance(loss, ast.Attribute) or not isinstance(step.func, ast.Attribute):
        raise NoEdit
    optimizer = file.text(step.func.value)
    edits = file.after(file.last_import(), "scaler = torch.amp.GradScaler()")
    edits += file.wrap(loss.value, "scaler.scale(", ")")
    for clip in file.calls("clip_grad_norm_", "clip_grad_value_"):
        edits += file.before(_statement_of(file, clip), f"scaler.unscale_({optimizer})")
    edits += file.replace(step, f"scaler.step({optimizer})")
    return edits + file.after(update, "scaler.update()")


def under_autocast(dtype: str, everywhere: bool = False) -> list[Edit]:
    """A model's call, and in training what makes the loss of its result."""
    edits: list[Edit] = []
    covered: set[ast.stmt] = set()
    for file, call, site in module_calls():
        if not site.outermost or not (everywhere or site.gets_gradient or _matters(file, call)):
            continue
        first = _statement_of(file, call)
        if first in covered or covered.intersection(file.outwards(first)):
            continue
        block = file.block(first)
        rest = block[block.index(first) :][:_LONGEST_FORWARD]
        ends = [i for i, it in enumerate(rest) if "backward" in map(last_name, ast.walk(it))]
        rest = rest[: max(ends[0], 1) if ends and site.gets_gradient else 1]
        while len(rest) > 1 and calls_in(rest[-1], "zero_grad"):
            rest.pop()
        covered.update(rest)
        head = f'with torch.autocast("cuda", torch.{dtype}):'
        edits += file.import_of("torch") + file.put_under(first, rest[-1], head)
    return edits


def _calculation_under_autocast(dtype: str) -> list[Edit]:
    """For a program with no model: the call of the function in which memory ran out."""
    file, statement = at(facts.stack[:2][-1] if facts.stack else None)
    if not isinstance(statement, _SIMPLE):
        raise NoEdit
    head = f'with torch.autocast("cuda", torch.{dtype}):'
    return file.import_of("torch") + file.put_under(statement, statement, head)


def propose_autocast() -> None:
    more = {"key": "autocast", "frees": facts.step_bytes_at_peak // 2}
    if facts.has_bfloat16 and conduct.models:
        propose("autocast to bfloat16", ROUNDING, under_autocast("bfloat16"), **more)
    if not facts.has_bfloat16 or not facts.trains:
        edits = (under_autocast if conduct.models else _calculation_under_autocast)("float16")
        edits += _scaling_gradients() if edits and facts.trains else []
        cost = "A value above 65,504 overflows."
        propose("autocast to float16", ROUNDING, edits, cost=cost, **more)
