"""What `fix` tells this package, as tools/fix/proposals.cc writes it, and what it gets back."""

from __future__ import annotations

import ast
import contextlib
import json
import sys
from types import SimpleNamespace
from typing import Any

from .texts import Edit, File, NoEdit, file_of

SAME, ROUNDING, CHANGES_RESULTS = "same", "rounding", "changes-results"

with open(sys.argv[1], "rb") as _file:
    _all = json.load(_file)
command = sys.argv[2:]
# These are known only where a census was taken.
_DEFAULTS = {
    **dict.fromkeys(
        (
            "large_models",
            "request_shape",
            "stack",
            "held",
            "piles",
            "wishes",
            "sizes",
            "weight_sizes",
            "spare_sizes",
        ),
        [],
    ),
    **dict.fromkeys(("weights_line", "loading_line", "graph", "create_graph")),
    **dict.fromkeys(("has_bfloat16", "is_32_bit", "asks_for_buffer", "mixes_examples"), False),
    **dict.fromkeys(("request_bytes", "step_bytes", "rows"), 1),
    "accumulates_by": ["", ""],
}
facts = SimpleNamespace(**{**_DEFAULTS, **_all["facts"]})
# What inside/conduct.py noted in the process that did most, and in the one that read the options.
conduct = SimpleNamespace(**_all["conduct"])
parser = SimpleNamespace(**_all["parser"])

proposals: list[dict[str, Any]] = []
# Wraps one proposal, which is given up if the source doesn't allow it.
attempt = contextlib.suppress(NoEdit)


def propose(title: str, effect: str, edits: list[Edit], **more: Any) -> None:
    """`more` has further fields of tools/fix/change.h."""
    rows = [[it.file, it.begin, it.end, list(it.text)] for it in dict.fromkeys(edits)]
    if rows:
        proposals.append({"title": title, "key": title, "effect": effect, "edits": rows, **more})


def finding(cause: str) -> Any:
    if cause not in facts.findings:
        raise NoEdit
    return SimpleNamespace(**facts.findings[cause])


def users_files() -> list[File]:
    files = []
    for path in dict.fromkeys([file for file, _ in facts.stack] + conduct.files + parser.files):
        with attempt:
            files.append(file_of(path))
    return files


def module_calls() -> list[tuple[File, ast.Call, Any]]:
    """Each place where the user's code was seen to call a module, in the order of the run."""
    found = []
    for site in conduct.calls:
        with attempt:
            file = file_of(site["file"])
            calls = [
                call
                for call in file.nodes(ast.Call)
                if site["end"] == [call.end_lineno, call.end_col_offset]
                or (site["end"] is None and call.lineno == site["line"])
            ]
            if len(calls) == 1:
                found.append((file, calls[0], SimpleNamespace(**site)))
    return found


def held_through(file: File, node: ast.expr) -> int:
    """The bytes that this step has kept of what was made within a call."""
    lines = range(node.lineno, (node.end_lineno or 0) + 1)
    return max(
        (size for path, line, size in facts.held if path == file.path and line in lines), default=0
    )
