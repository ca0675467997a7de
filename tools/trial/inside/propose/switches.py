"""Turns a switch of the user's own functions, or of a library's model."""

from __future__ import annotations

import ast

from .request import CHANGES_RESULTS, SAME, attempt, facts, module_calls, propose
from .texts import FUNCTIONS, at, calls_in, keyword, only


def _switches_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> dict[str, tuple[int, bool]]:
    """Each parameter whose default is True or False, with its position and that default."""
    listed = function.args
    names = [it.arg for it in listed.args if it.arg not in ("self", "cls")]
    places = range(len(names) - len(listed.defaults), len(names))
    found: list[tuple[str, int, ast.expr | None]]
    found = [(names[place], place, it) for place, it in zip(places, listed.defaults)]
    found += [
        (it.arg, len(names), default) for it, default in zip(listed.kwonlyargs, listed.kw_defaults)
    ]
    return {
        name: (place, default.value)
        for name, place, default in found
        if isinstance(default, ast.Constant) and isinstance(default.value, bool)
    }


def propose_own_switches() -> None:
    """For the functions that were running when memory ran out, where the caller sets no value."""
    for inner, outer in zip(facts.stack, facts.stack[1:]):
        with attempt:
            file, statement = at(inner)
            if not isinstance(function := file.scope(statement), FUNCTIONS):
                continue
            caller, line = at(outer)
            call = only(calls_in(line, function.name))
            for name, (place, default) in _switches_of(function).items():
                if len(call.args) <= place and not keyword(call, name):
                    edits = caller.set_keywords(call, **{name: str(not default)})
                    propose(
                        f"{name}={not default}",
                        CHANGES_RESULTS,
                        edits,
                        kind="switch",
                        is_unknown=True,
                    )


def propose_no_cache() -> None:
    """A model of transformers' builds a KV cache in every call, whether or not it is read."""
    for file, call, site in module_calls():
        with attempt:
            if site.outermost and not keyword(call, "use_cache"):
                edits = file.set_keywords(call, use_cache="False")
                propose(
                    "use_cache=False",
                    SAME,
                    edits,
                    key=f"cache {site.line}",
                    waste=True,
                    frees=facts.kv_cache_bytes,
                )
