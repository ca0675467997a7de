"""Records the counters and conditions that the program passes during one step."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Hashable
from types import FrameType
from typing import Any, NamedTuple

from . import gathered, picking, tracer
from .counters import Counter, find_counter
from .expressions import Formula, compiled, counter_of, first_line, formulas_of, list_of
from .flows import functions_of, is_idle
from .libraries import is_followed, is_trainers
from .notes import doubt, settle
from .source import is_users, place, tree_of

# A line that is passed more often than this in one step is in a loop over something else.
_MOST_VISITS = 8


class Test(NamedTuple):
    formula: Formula
    values: tuple[Any, ...]
    place: str  # empty in a trainer's file, and where the outcome can't matter


class Sightings:
    def __init__(self) -> None:
        self.tests: dict[Hashable, Test] = {}
        self.counters: dict[Hashable, Counter] = {}
        self.visits: dict[Hashable, int] = {}
        self.has_picked = False  # an object has picked data by a place that it keeps

    def update(self, later: Sightings) -> None:
        self.tests.update(later.tests)
        self.counters.update(later.counters)
        self.has_picked |= later.has_picked


_current = Sightings()
_read: set[str] = set()
# Each formula with each outcome that it has really had.
_outcomes: set[tuple[Formula, Any]] = set()
_awaited: dict[tuple[Formula, Any], set[str]] = {}  # with the doubts that each would settle
_MISSED = "{} acts on a later step, which skipping didn't reach"


def expect(outcomes: list[tuple[Formula, Any, str]]) -> None:
    """Notes a doubt until one of these conditions, each with its place, really has its outcome.

    Steps are being skipped to reach it, and it never comes if its counter couldn't be advanced. The
    first to change may keep the program from testing the others.
    """
    new = {
        (formula, it): where
        for formula, it, where in outcomes
        if where and (formula, it) not in _outcomes
    }
    if new:
        text = _MISSED.format(min(new.values()))
        for outcome in new:
            _awaited.setdefault(outcome, set()).add(text)
        doubt(text)


def take() -> Sightings:
    """Gives what has been recorded since the last call, and starts afresh."""
    global _current
    taken, _current = _current, Sightings()
    return taken


def _is_plain(value: object) -> bool:
    if isinstance(value, (list, tuple, set, frozenset, dict)):
        return len(value) <= 1000 and all(type(item) in (int, float) for item in value)
    return type(value) in (int, float, bool, range)


def _see_test(formula: Formula, key: Hashable, where: str, frame: FrameType, found: Any) -> None:
    code, function = formula.parts
    values = eval(code, frame.f_globals, found)
    if values and all(map(_is_plain, values)):
        values = tuple(tuple(v) if isinstance(v, (list, set, dict)) else v for v in values)
        if (outcome := (formula, function(*values))) not in _outcomes:
            _outcomes.add(outcome)
            for text in _awaited.pop(outcome, ()):
                settle(text)
        _current.tests[formula, key] = Test(formula, values, where)


def _visit(formulas: list[Formula], target: ast.expr | None, where: str, frame: FrameType) -> None:
    # A helper such as `every(step, 100)` counts as a separate condition for each line that calls
    # it.
    caller = frame.f_back.f_lineno if frame.f_back else 0
    site = id(formulas), caller
    visit = _current.visits[site] = _current.visits.get(site, 0) + 1
    if visit > _MOST_VISITS and not target:
        return
    with tracer.variables(frame) as found:
        # Evaluating these may raise, since the program itself may guard them with another test.
        for formula in formulas if visit <= _MOST_VISITS else []:
            with contextlib.suppress(Exception):
                _see_test(formula, (caller, visit), where, frame, found)
        with contextlib.suppress(Exception):
            if target and (counter := find_counter(target, frame, found)):
                _current.counters[counter.key] = counter


def _see_list(name: ast.expr, frame: FrameType) -> None:
    visit = _current.visits[name] = _current.visits.get(name, 0) + 1
    # An inner loop may add very many, and their number needn't be exact.
    if visit > _MOST_VISITS and visit & (visit - 1):
        return
    with tracer.variables(frame) as found, contextlib.suppress(Exception):
        gathered.see_list(name, eval(compiled(name), frame.f_globals, found))


def _see_pick(pick: ast.Subscript, frame: FrameType) -> None:
    if _current.has_picked:
        return
    with tracer.variables(frame) as found, contextlib.suppress(Exception):
        items = eval(compiled(pick.value), frame.f_globals, found)
        _current.has_picked |= picking.may_differ_in_size(items, isinstance(pick.slice, ast.Slice))


def _read_file(file: str) -> None:
    if is_followed(file):
        follow(file)


def follow(file: str) -> None:
    """Watches a file's counters and conditions from now on."""
    if file in _read or not (tree := tree_of(file)):
        return
    _read.add(file)
    functions = functions_of(tree)
    for pick in picking.picks_by_cursor(tree) if is_users(file) else ():
        tracer.watch(file, pick.lineno, functools.partial(_see_pick, pick))
    for statement in ast.walk(tree):
        if isinstance(statement, ast.stmt):
            if is_users(file) and (name := list_of(statement)):
                tracer.watch(file, statement.lineno, functools.partial(_see_list, name))
            formulas, target = formulas_of(statement), counter_of(statement)
            if formulas or target:
                line = first_line(statement)
                matters = not is_trainers(file) and not is_idle(statement, functions)
                where = place(file, line) if matters else ""
                tracer.watch(file, line, functools.partial(_visit, formulas, target, where))


tracer.file_readers.append(_read_file)
