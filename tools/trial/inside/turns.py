"""Skips the steps of a long loop over range(), or of a `while` loop that a counter ends.

No loader says how large each of its steps will be. So they are skipped only if they have all been
alike, or are epochs whose own batches are looked at. If a step gets data of its own that can't be
looked at, the answer has a doubt.
"""

from __future__ import annotations

import ast
import math
import operator
import sys
from types import FrameType
from typing import Any

from . import draws, picking, sightings, tracer
from .libraries import is_followed
from .loop import (
    LONGEST_SKIP,
    Epoch,
    Loop,
    between_steps,
    follow_lines,
    open_epochs,
    seconds_by_line,
)
from .notes import doubt, is_wanted
from .patching import around
from .ranges import ranges_in
from .source import is_users, outwards, place, tree_of, users_place

# A loop runs whole if that takes no longer than this, since nothing then has to be assumed.
_SECONDS_FOR_WHOLE = 10.0
_FEWEST_TO_COMPARE = 50  # steps, where trials go by counts alone
_VISITS_TO_FIND_RANGE = 2
_FEWEST_WORTH_A_SEARCH = 1000  # a search through LONGEST_SKIP steps takes as long as these do

_places_seen: set[tuple[str, int]] = set()
_heads: dict[ast.AST, Head] = {}


class Turns(Epoch):
    def __init__(self, head: Head, frame: FrameType, iterator: Any) -> None:
        super().__init__(head.loop, operator.length_hint(iterator) if iterator else None, iterator)
        self.next_search = 0  # the steps that must have run before its end is looked for again
        self._frame, self._node = (id(frame), frame.f_code), head.node

    def start_step(self) -> None:
        super().start_step()
        self.draws = draws.Step()

    def is_running(self) -> bool:
        lines = range(self._node.lineno, (self._node.end_lineno or 0) + 1)
        frames = outwards(sys._getframe())
        return any((id(it), it.f_code) == self._frame and it.f_lineno in lines for it in frames)

    def is_worth_skipping(self) -> bool:
        loop = self.loop
        left = self.length - self.position if self.length else LONGEST_SKIP
        is_looked_at = loop.has_inner_loop or self.draws.has_drawn()
        are_alike = is_looked_at or len(loop.work) <= len(loop.schedule.cases_seen) + 1
        if is_wanted("compare"):
            return are_alike and (left >= _FEWEST_TO_COMPARE or loop.has_inner_loop)
        in_all = seconds_by_line[loop.line] + left * loop.seconds / max(loop.steps, 1)
        return are_alike and in_all > _SECONDS_FOR_WHOLE


class Head:
    """The first line of a loop, which Python reports before each of its steps."""

    def __init__(self, frame: FrameType, node: ast.For | ast.While) -> None:
        file = frame.f_code.co_filename
        where = place(file, node.lineno) if is_users(file) else users_place()
        self.loop, self.node = Loop(where, node), node
        self.loop.uncounted = _VISITS_TO_FIND_RANGE
        self._visits = 0
        self._has_range_or_loader = False
        self._turns: Turns | None = None
        self._left = ranges_in(frame) if isinstance(node, ast.For) else {}
        tracer.watch(file, node.lineno, self._visit)

    def _visit(self, frame: FrameType) -> None:
        # A loop that turns in the middle of a loader's epoch is a part of that epoch's steps.
        if any(it.reads_loader and it.position != it.length for it in open_epochs):
            self._has_range_or_loader = True
            if self._turns:
                self._turns.close()
            return
        turns, iterator = self._turns, None
        if isinstance(self.node, ast.For):
            before, self._left = self._left, ranges_in(frame)
            moved = [it for it, left in self._left.items() if before.get(it) == left + 1]
            iterator = moved[0] if len(moved) == 1 else None
        self._visits += 1
        # An outer loop's range has moved too at this one's first step, but never twice in a row.
        self._has_range_or_loader |= bool(iterator and turns and turns.iterator is iterator)
        # A loop over a list can't be skipped, but one around it must know what its steps test.
        is_other = not self._has_range_or_loader and self._visits > _VISITS_TO_FIND_RANGE
        if turns and (
            turns not in open_epochs or turns.iterator is not iterator or not turns.is_running()
        ):
            turns.close()
            turns = self._turns = None
        if turns:
            between_steps(turns)
            turns.end_step()
            if iterator or isinstance(self.node, ast.While):
                self._skip(turns, frame)
        elif iterator and self._left[iterator] or isinstance(self.node, ast.While) or is_other:
            between_steps(None)
            turns = self._turns = Turns(self, frame, iterator)
        if turns:
            turns.position += 1
            self.loop.time += 1
            turns.start_step()
            follow_lines()

    def _doubt_data(self, turns: Turns, frame: FrameType) -> None:
        tree, where = tree_of(frame.f_code.co_filename), self.loop.place
        if not tree or self.loop.has_inner_loader:
            return
        with tracer.variables(frame) as found:
            if picking.picks_by_step(self.node, tree, found) or self.loop.picks_data:
                doubt(f"the loop at {where} picks its data by the step, and most were skipped")
        if not turns.draws.has_drawn() and picking.calls_next(self.node, tree):
            doubt(
                f"the loop at {where} takes its data from an iterator, and most steps were skipped"
            )

    def _skip(self, turns: Turns, frame: FrameType) -> None:
        if self.loop.must_run_whole or turns.position == turns.length:
            return
        may_skip = self.loop.steps >= turns.next_search and turns.is_worth_skipping()
        steps = turns.steps_to_skip() if may_skip else 0
        if not turns.length and steps > 0.99 * LONGEST_SKIP:
            # Nothing new is in sight, but a step that it has seen before may end it again.
            steps = self.loop.schedule.rarest_step - self.loop.time
            steps -= steps % self.loop.schedule.period()
            if steps < _FEWEST_WORTH_A_SEARCH:
                steps, turns.next_search = 0, self.loop.steps + _FEWEST_WORTH_A_SEARCH
        if not (steps := turns.agree("steps", steps, min)):
            return
        self._doubt_data(turns, frame)
        # Leave whole updates enough to run the largest of the batches that are passed over.
        period = self.loop.schedule.period()
        needed = math.ceil(turns.draws.look_ahead(steps) / period)
        steps = max(steps - turns.agree("largest", needed, max) * period, 0)
        if turns.iterator:
            self._left[turns.iterator] -= steps
        turns.advance(steps)


def notice() -> None:
    """Begins to follow the loops around the lines that are running."""
    for frame in outwards(sys._getframe()) if is_wanted("skip") and tracer.is_possible() else ():
        file, line = frame.f_code.co_filename, frame.f_lineno
        if (file, line) in _places_seen:
            continue
        _places_seen.add((file, line))
        tree = tree_of(file) if is_followed(file) else None
        for node in ast.walk(tree) if tree else ():
            if not isinstance(node, (ast.For, ast.While)) or node in _heads:
                continue
            if frame.f_code.co_firstlineno <= node.lineno < line <= (node.end_lineno or 0):
                _heads[node] = Head(frame, node)
                sightings.follow(file)
                tracer.start("turns")


def start(torch: Any) -> None:
    @around(torch, "autograd.backward")
    def _(backward: Any, /, *arguments: Any, **options: Any) -> None:
        notice()
        backward(*arguments, **options)
