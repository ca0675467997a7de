"""Finds the steps at which a loop will do something new, such as `if step % 500 == 0`.

The conditions that the loop tests are evaluated for future steps, with the values that its counters
will have then. A step is new if the conditions come out in a way that no earlier step's did.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from typing import Any

from . import sightings
from .counters import Counter
from .series import Series

_LONGEST_ACCUMULATION = 64


class Condition:
    def __init__(self, test: sightings.Test) -> None:
        self.formula, self.place = test.formula, test.place
        self.variables = [Series() for _ in test.values]
        self.first_outcome = self.formula.parts[1](*test.values)

    def between(self, first: int, end: int) -> Iterator[Any]:
        return map(self.formula.parts[1], *(it.between(first, end) for it in self.variables))


Case = frozenset[tuple[Condition, Any]]  # the outcomes that differ from each condition's first


def _case(conditions: list[Condition], outcomes: Any) -> Case:
    return frozenset(pair for pair in zip(conditions, outcomes) if pair[1] != pair[0].first_outcome)


class Schedule:
    def __init__(self) -> None:
        self._conditions: dict[Hashable, Condition] = {}
        self._counters: dict[Hashable, tuple[Counter, Series]] = {}
        self._sites_of_passing_counters: set[object] = set()
        self.cases_seen: set[Case] = set()
        self.rarest_step = 0  # the latest at which next_new_step met outcomes for the first time

    def add_step(
        self, time: int, began: int, seen: sightings.Sightings, kept: bool, is_outer: bool
    ) -> None:
        """`began` is the time of the epoch's first step, and `kept` whether memory rose."""
        for key, test in seen.tests.items():
            if key not in self._conditions:
                self._conditions[key] = Condition(test)
            for series, value in zip(self._conditions[key].variables, test.values):
                series.add(time, value, began)
        for key, (counter, _) in list(self._counters.items()):
            if counter.holder() is None:
                self._sites_of_passing_counters.add(counter.site)
                del self._counters[key]
        learning = False
        for key, counter in seen.counters.items():
            series = self._counters[key][1] if key in self._counters else Series()
            # Each step may make new counters, and an inner loop often does.
            is_passing = is_outer or counter.site in self._sites_of_passing_counters
            changed = counter.value != series.value and not (is_passing and series.seen_at < 0)
            series.add(time, counter.value, began)
            self._counters[key] = counter, series
            learning |= changed and series.rise_count + series.other_changes < 2
        # A step that kept memory, or changed a counter whose pace isn't known yet, doesn't count as
        # seen. So the next step with the same outcomes is run too.
        conditions = self._predictable()
        case = _case(conditions, [next(it.between(time, time + 1)) for it in conditions])
        (self.cases_seen.discard if kept or learning else self.cases_seen.add)(case)

    def _predictable(self) -> list[Condition]:
        conditions = self._conditions.values()
        return [it for it in conditions if not any(series.is_erratic for series in it.variables)]

    def period(self) -> int:
        """Gives the batches in one update of the weights: 1, unless gradients accumulate."""
        # A sum of floats is no count of updates, though it may rise as regularly for a log.
        paces = [it.pace for _, it in self._counters.values() if type(it.value) is int]
        periods = [pace[0] for pace in paces if pace and 1 < pace[0] <= _LONGEST_ACCUMULATION]
        return min(periods, default=1)

    def next_new_step(self, first: int, end: int, across_epochs: bool = False) -> int:
        """Gives the first step from `first` on that does something new, or `end` if none does."""
        conditions, seen = self._predictable(), self.cases_seen
        if across_epochs:
            conditions = [it for it in conditions if not any(s.restarts for s in it.variables)]
            seen = {frozenset(pair for pair in case if pair[0] in conditions) for case in seen}
        self.rarest_step = first
        moving = [it for it in conditions if any(series.pace for series in it.variables)]
        if not moving:
            return end
        fixed = [it for it in conditions if it not in moving]
        always = _case(fixed, [next(it.between(first, first + 1)) for it in fixed])
        checked, time = set(), first
        # If a condition would divide by zero, stop at that step, and let the program run it.
        with contextlib.suppress(ArithmeticError):
            for time, outcomes in enumerate(zip(*(it.between(first, end) for it in moving)), first):
                if outcomes not in checked:
                    case = _case(moving, outcomes)
                    if case | always not in seen:
                        sightings.expect([(it.formula, outcome, it.place) for it, outcome in case])
                        return time
                    checked.add(outcomes)
                    self.rarest_step = time
            return end
        return time

    def skip(self, time: int, steps: int) -> None:
        """Adds to each counter what the steps from `time` on would have."""
        for counter, series in self._counters.values():
            if series.pace:
                (before,) = series.between(time - 1, time)
                (after,) = series.between(time - 1 + steps, time + steps)
                with contextlib.suppress(KeyError, TypeError, AttributeError):
                    counter.add(after - before)
