"""Tells from a loop's source whether its steps get their own data, which may differ in size."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .expressions import counter_of, is_pure
from .flows import called, is_harmless
from .source import dotted

Functions = dict[str, ast.FunctionDef]


def _functions(tree: ast.AST) -> Functions:
    return {it.name: it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef)}


def _mentions(node: ast.AST, names: set[str]) -> bool:
    return any(dotted(it) in names for it in ast.walk(node))


def _uses(code: ast.AST, names: set[str], functions: Functions) -> Iterator[ast.AST]:
    """The indexings by these counters, and the calls of unknown code whose results are used."""
    nodes = list(ast.walk(code))
    for node in nodes:
        if isinstance(node, ast.Assign) and is_pure(node.value) and _mentions(node.value, names):
            names = names | {dotted(it) for it in node.targets if dotted(it)}
    unused = [it.value for it in nodes if isinstance(it, ast.Expr)]
    for node in nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            yield from [node] * _mentions(node.slice, names)
        if not isinstance(node, ast.Call) or is_harmless(node):
            continue
        function = functions.get(called(node))
        own = [it.arg for it in function.args.args if it.arg != "self"] if function else []
        pairs = [*zip(own or ["?"] * len(node.args), node.args)]
        pairs += [(it.arg or "?", it.value) for it in node.keywords]
        given = {name for name, value in pairs if is_pure(value) and _mentions(value, names)}
        if function and given:
            others = {name: it for name, it in functions.items() if it is not function}
            yield from _uses(function, given, others)
        elif given and node not in unused and not dotted(node.func).startswith("math."):
            yield node


def picks_by_step(loop: ast.For | ast.While, tree: ast.AST, variables: dict[str, object]) -> bool:
    """`variables` has the values of the loop's names. A result such as a rate is not data."""
    statements = [it for it in ast.walk(loop) if isinstance(it, ast.stmt)]
    counters = [it for it in map(counter_of, statements) if it]
    if isinstance(loop, ast.For):
        names = {dotted(it) for it in ast.walk(loop.target)}
    else:
        names = {dotted(it) for it in counters if _mentions(loop.test, {dotted(it)})}
    numbers = [
        it.value
        for it in statements
        if isinstance(it, ast.Assign) and isinstance(variables.get(dotted(it.targets[0])), float)
    ]
    return any(it not in numbers for it in _uses(loop, names - {""}, _functions(tree)))


def calls_next(code: ast.AST, tree: ast.AST) -> bool:
    """Whether the code, or a function of its file that it calls, takes from an iterator."""
    functions, pending = _functions(tree), [code]
    while pending:
        for node in ast.walk(pending.pop()):
            if isinstance(node, ast.Call) and dotted(node.func) == "next":
                # `next(model.parameters())` makes its iterator afresh.
                if not isinstance(node.args[0], (ast.Call, ast.GeneratorExp)):
                    return True
            elif function := functions.pop(called(node), None):
                pending.append(function)
    return False


def _own_updates(function: ast.AST) -> Iterator[ast.expr]:
    """The attributes that a function moves on, as by `self.at = (self.at + 1) % count`."""
    for node in ast.walk(function):
        if isinstance(node, ast.AugAssign):
            yield node.target
        elif isinstance(node, ast.Assign) and _mentions(node.value, {dotted(node.targets[0])}):
            yield node.targets[0]


def picks_by_cursor(tree: ast.AST) -> Iterator[ast.Subscript]:
    """The indexings by a place that an object keeps, in a method such as next_batch()."""
    for function in (it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef)):
        names = {name for name in map(dotted, _own_updates(function)) if "." in name}
        for use in _uses(function, names, {}) if names else ():
            if isinstance(use, ast.Subscript) and is_pure(use.value):
                yield use


def may_differ_in_size(items: object, is_slice: bool) -> bool:
    """The rows of an array are alike. A float is a rate, and a slice of integers is a window."""
    first = next(iter(items), None) if isinstance(items, (list, tuple)) else None
    is_number = isinstance(first, float) or is_slice and isinstance(first, int)
    return not (hasattr(type(items), "dtype") or isinstance(items, (str, bytes)) or is_number)
