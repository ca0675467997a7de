"""Edits for memory that piles up from step to step."""

from __future__ import annotations

import ast
from types import SimpleNamespace
from typing import Any

from .request import CHANGES_RESULTS, SAME, attempt, facts, finding, propose
from .texts import FUNCTIONS, File, NoEdit, at, calls_in, last_name, only

_ON_HOST = "It fills host memory instead, and any later work on what is kept runs on the CPU."


def _is_plain(node: ast.expr) -> bool:
    """Whether it is surely no tensor on the GPU."""
    leaves = ("item", "cpu", "numpy", "tolist", "float", "int", "len", "str")
    is_converted = isinstance(node, ast.Call) and last_name(node) in leaves
    return is_converted or isinstance(node, (ast.Constant, ast.JoinedStr))


def _kept(statement: ast.stmt, path: str) -> list[ast.expr]:
    """The expressions whose tensors a statement adds to what is at `path`."""
    if adds := calls_in(statement, "append", "extend", "appendleft", "put"):
        value = only(adds[0].args)
    elif isinstance(statement, (ast.Assign, ast.AugAssign)):
        value = statement.value
    else:
        raise NoEdit
    if isinstance(statement, ast.Assign) and isinstance(value, ast.BinOp):
        target = ast.unparse(statement.targets[0])
        others = [it for it in (value.left, value.right) if ast.unparse(it) != target]
        value = others[0] if len(others) == 1 else value
    if isinstance(value, ast.Call) and last_name(value) in ("cat", "concat", "vstack"):
        value = only(value.args[:1])
        return list(getattr(value, "elts", []))
    if isinstance(value, ast.Dict):
        entries = {f"[{getattr(k, 'value', k)!r}]": v for k, v in zip(value.keys, value.values)}
    elif isinstance(value, (ast.Tuple, ast.List)):
        entries = {f"[{index}]": item for index, item in enumerate(value.elts)}
    elif isinstance(value, (ast.ListComp, ast.DictComp)):
        return [value.elt if isinstance(value, ast.ListComp) else value.value]
    else:
        return [value]
    named = [item for key, item in entries.items() if path.replace('"', "'").endswith(key)]
    return named or [item for item in entries.values() if not _is_plain(item)]


def _propose_keeping_less(pile: Any) -> None:
    file, statement = at(pile.change)
    kept = _kept(statement, pile.path)
    calls = [".detach()", ".detach().cpu()"] if pile.has_graph else [".detach().cpu()"]
    for call in calls:
        propose(
            f"{call} on what {pile.path} keeps",
            SAME,
            [edit for node in kept for edit in file.call_method(node, call)],
            cost=_ON_HOST * call.endswith(".cpu()"),
            waste=True,
        )


def _as_written(file: File, statement: ast.stmt, path: str) -> str:
    """The census's path may start at another name for the object, as `job` for `self`."""
    names = [it for it in ast.walk(statement) if isinstance(it, (ast.Attribute, ast.Name))]
    wanted = path.rpartition(".")[2]
    return file.text(only([it for it in names if last_name(it) == wanted][:1]))


def _propose_emptying(pile: Any) -> None:
    file, statement = at(pile.change)
    holder, _, method = (pile.emptied_by or f"{pile.path.partition('[')[0]}.clear()").rpartition(
        "."
    )
    holder = _as_written(file, statement, holder)
    line = f"{holder}.{method}"
    if pile.is_of_models:
        return propose(line, SAME, file.before(statement, line), waste=True)
    readers = [
        function
        for function in ast.walk(file.tree)
        if isinstance(function, FUNCTIONS) and function is not file.scope(statement)
        if any(
            isinstance(it, ast.Attribute)
            and isinstance(it.ctx, ast.Load)
            and file.text(it) == holder
            for it in ast.walk(function)
        )
    ]
    if loops := file.loops(statement):
        edits = file.before(loops[0], line)
    elif isinstance(last := only(readers).body[-1], ast.Return):
        raise NoEdit
    else:
        edits = file.after(last, line)
    cost = "Each evaluation's results then cover that evaluation alone."
    propose(line, CHANGES_RESULTS, edits, cost=cost, waste=True)


def _propose_in_loops(line: str, module: str = "", **more: Any) -> None:
    """At the start of each loop that is running. The outermost comes first, and costs the least."""
    for place in reversed(facts.stack):
        with attempt:
            file, statement = at(place)
            for loop in reversed(file.loops(statement)):
                edits = (file.import_of(module) if module else []) + file.before(loop.body[0], line)
                propose(
                    f"{line} in the loop at line {loop.lineno}", SAME, edits, waste=True, **more
                )


def _propose_dropping_gradient() -> None:
    """backward(create_graph=True) ties a tensor's gradient to a graph that leads back to it."""
    file, backward = at(facts.create_graph)
    block = file.block(backward)
    for statement in reversed(block[block.index(backward) :]):
        reads = [it for it in ast.walk(statement) if isinstance(it, ast.Attribute)]
        reads = [it for it in reads if it.attr == "grad" and isinstance(it.value, ast.Name)]
        if reads and not isinstance(statement, ast.Return):
            line = f"{file.text(reads[0])} = None"
            return propose(line, SAME, file.after(statement, line), waste=True)


def propose_for_piles() -> None:
    with attempt:
        _propose_dropping_gradient()
    for pile in (SimpleNamespace(**it) for it in facts.piles):
        with attempt:
            if pile.is_cache:
                _propose_in_loops(pile.emptied_by)
            elif not pile.is_of_models:
                _propose_keeping_less(pile)
        with attempt:
            if pile.outlasts_evaluation or (pile.is_of_models and pile.emptied_by):
                _propose_emptying(pile)
    with attempt:
        finding("reference-cycle")
        _propose_in_loops("gc.collect()", "gc", cost="It takes some time.")
