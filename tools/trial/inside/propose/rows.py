"""Works through an expression a few rows at a time, where each row's result needs no other row.

That is read from the expression's own operations, so the result is known to be the same.
"""

from __future__ import annotations

import ast

from .request import ROUNDING, facts, propose
from .texts import File, NoEdit, at, keyword, last_name

_EACH_NUMBER = {"abs", "square", "sqrt", "pow", "exp", "log", "relu", "sigmoid", "tanh", "neg"}
_EACH_NUMBER |= {"float", "half", "clamp", "clamp_min"}
# These take a dimension, which is their first argument unless it is given here.
_SHRINKING = {"sum", "mean", "amax", "amin", "argmax", "argmin", "logsumexp", "any", "all", "prod"}
_WITH_INDICES = {"max", "min", "topk", "kthvalue"}
_PLACE_OF_DIMENSION = {"norm": 1, "topk": 1, "kthvalue": 1}


def _is(node: ast.AST | None, *texts: str) -> bool:
    return node is not None and ast.unparse(node).replace(" ", "") in texts


def _spreads(node: ast.expr, dimension: int) -> ast.expr | None:
    """The `x` of `x[:, None]` or `x.unsqueeze(1)`, and likewise for a new dimension 0."""
    if isinstance(node, ast.Subscript):
        index = ast.unparse(node.slice).replace(" ", "").strip("()") + ","
        start = ":," * dimension + "None,"
        is_plain = index.startswith(start) and set(index[len(start) :]) <= set(":,.")
        return node.value if is_plain else None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
        is_spread = node.func.attr == "unsqueeze" and _is(node.args[0], str(dimension))
        return node.func.value if is_spread else None
    return None


def _rows_of(node: ast.AST) -> ast.expr | None:
    """For an operation that pairs each row of one tensor with every row of another, the first."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return node.left
    if isinstance(node, ast.BinOp):
        for one, other in (node.left, node.right), (node.right, node.left):
            if _spreads(one, 1) and _spreads(other, 0):
                return _spreads(one, 1)
    if isinstance(node, ast.Call) and last_name(node) in ("cdist", "mm", "matmul"):
        return node.args[0] if len(node.args) > 1 else None
    return None


def _around(file: File, node: ast.expr) -> tuple[ast.expr, bool] | None:
    """The operation on this one's result, if it keeps the rows apart, and whether it shrinks."""
    parent = file.parents[node]
    if isinstance(parent, ast.BinOp) and not isinstance(parent.op, ast.MatMult):
        has_constant = any(isinstance(it, ast.Constant) for it in (parent.left, parent.right))
        return (parent, False) if has_constant else None
    if isinstance(parent, ast.Attribute) and isinstance(call := file.parents[parent], ast.Call):
        name, arguments = parent.attr, call.args
    elif isinstance(parent, ast.Call) and parent.args[:1] == [node]:
        call, name, arguments = parent, last_name(parent), parent.args[1:]
        if not _is(call.func, f"torch.{name}"):
            return None
    else:
        return None
    if name in _EACH_NUMBER:
        return (call, False) if all(isinstance(it, ast.Constant) for it in arguments) else None
    given = arguments[_PLACE_OF_DIMENSION.get(name, 0) :]
    dimension = keyword(call, "dim") or (given[0] if given else None)
    if not _is(dimension, "-1", "1", "2"):
        return None
    if name in _SHRINKING or name == "norm":
        return call, True
    chosen = file.parents[call]
    if name in _WITH_INDICES and isinstance(chosen, (ast.Attribute, ast.Subscript)):
        return chosen, True
    return None


def propose_pieces() -> None:
    """For a request that is far larger than what is made of it on the same line."""
    shape = facts.request_shape
    if len(shape) < 2 or 4 * facts.request_bytes < facts.needs:
        raise NoEdit
    file, statement = at(facts.stack[0] if facts.stack else None)
    size = 1 << max(int(shape[0] * min(facts.share, 1) / 4), 1).bit_length() - 1
    for node in ast.walk(statement):
        rows = _rows_of(node)
        # A product of two matrices has two dimensions, and with more the first is not its rows.
        is_broadcast = isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult)
        if not isinstance(rows, (ast.Name, ast.Attribute)) or (len(shape) > 2 and not is_broadcast):
            continue
        assert isinstance(node, ast.expr)
        # Once only the rows are left, the last dimension is theirs.
        whole, dimensions = None, len(shape)
        while dimensions > 1 and (step := _around(file, node)):
            node, shrinks = step
            if shrinks:
                whole, dimensions = node, dimensions - 1
        if whole and not any(getattr(it, "id", "") == "rows_now" for it in file.nodes(ast.Name)):
            edits = file.import_of("torch") + file.replace(rows, "rows_now")
            finish = f" for rows_now in {file.text(rows)}.split({size})])"
            edits += file.wrap(whole, "torch.cat([", finish)
            return propose(f"{size} rows at a time", ROUNDING, edits, frees=facts.request_bytes)
