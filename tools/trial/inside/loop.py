"""Decides which of a loader's batches a loop is given.

Once its memory is steady, it gets only the largest batches, the steps at which it does something
new, and its last step. Its counters are moved on over the rest.
"""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from . import gathered, learning, ranks, unrun
from .batches import Batches
from .counters import Numberings
from .floors import Floors, floor_now
from .notes import doubt, is_wanted, note
from .schedule import Schedule
from .shapes import Kept, Largest, shape_of
from .sightings import Sightings
from .simulator import shared

# Nothing is skipped until a loop has run this long. So a short loop runs whole, and a long one has
# time to show how its memory and its counters behave.
_SECONDS_UNSKIPPED = 2.0
_FEWEST_STEPS = 6
# A loop that gathers results on the CPU runs whole if it will end within this time, because the
# program may use all of those results later.
_SECONDS_FOR_GATHERING = 10.0
_LONGEST_SKIP_OF_STREAM = 1_000_000
# The time spent in each loop. It is kept by line, since each epoch may have a new dataset.
_seconds_by_line: dict[object, float] = defaultdict(float)


def _negligible_bytes() -> int:
    """Growth up to this is skipped, and added to what the program needs."""
    card = sys.modules["torch"].cuda.get_device_properties(0).total_memory
    return int(min(card, 24 << 30) // 50)


class Loop:
    """One line's iteration over one dataset, in all its epochs."""

    def __init__(self, place: str, line: object) -> None:
        self.place, self.line = place, line
        self.schedule, self.floors, self.largest = Schedule(), Floors(), Largest()
        self.time = 0  # batches given or skipped
        self.steps = self.epochs = 0
        self.seconds = 0.0
        self.work: set[float] = set()  # about the bytes that each step asked for
        self.has_seen_all = self.is_shared = self.must_run_whole = False
        self.skipped_growth = 0.0
        self.blocks_at_start = 0
        # The step of the last update, and the updates that a step makes on average.
        self.last_update: int | None = None
        self.pace = 0.0


class Epoch:
    """One pass of a loop over its loader.

    The loader's iterator holds this object. To avoid a cycle, each method is given the iterator.
    """

    def __init__(self, loop: Loop, length: int | None, load: Callable[[Any], Any]) -> None:
        self.loop, self._length, self._load = loop, length, load
        self.position = 0
        self._began = loop.time
        self._batches: Batches | None = None
        self._run = Largest()  # of the batches that have run since memory last rose
        self._queue: list[Kept] = []
        self._skipped = self._gathered = 0
        self.numberings: Numberings | None = Numberings(only_new=loop.epochs > 0)
        self.seen_earlier = Sightings()  # in this step, before a loop within it began
        self._floor = floor_now()
        if self._floor.blocks <= loop.blocks_at_start:
            loop.skipped_growth = 0
        loop.blocks_at_start = self._floor.blocks
        loop.epochs += 1
        self._start_step()

    def _start_step(self) -> None:
        self.step_began, self._collectives = time.monotonic(), ranks.collectives()
        self._to_host, self._updates = shared.bytes_to_host, learning.counts["updates"]

    def end_step(self, seen: Sightings) -> None:
        loop, before = self.loop, self._floor
        after = self._floor = floor_now()
        seconds = time.monotonic() - self.step_began
        loop.seconds += seconds
        _seconds_by_line[loop.line] += seconds
        loop.steps += 1
        loop.is_shared |= ranks.collectives() != self._collectives
        # Round the figure, since a few bytes may depend on a count such as that of the labels.
        loop.work.add(float(f"{after.requested - before.requested:.3g}"))
        self._gathered += shared.bytes_to_host - self._to_host
        kept = loop.floors.add_step(before, after, self.position == 1, loop.schedule.period())
        # A leak must not make two trials that are compared take other steps.
        kept = kept and not is_wanted("compare")
        if updates := learning.counts["updates"] - self._updates:
            if loop.last_update is not None:
                loop.pace = loop.pace or updates / (loop.time - loop.last_update)
            loop.last_update = loop.time
        self.seen_earlier.update(seen)
        loop.schedule.add_step(loop.time - 1, self._began, self.seen_earlier, kept)
        self.seen_earlier = Sightings()
        if kept:
            self._run = Largest()

    def next_batch(self, loader: Any) -> Any:
        loop = self.loop
        if self.is_at_last_batch and self._batches:
            raise StopIteration
        if not self._queue and self.position >= 2:
            self._skip(loader)
        if not self._batches:
            indices, batch = None, self._load(loader)
        elif self._queue:
            indices, batch = None, self._batches.again(self._queue.pop())
        else:
            indices, batch = self._batches.next(loader)
        shape = shape_of(batch)
        # A batch that is larger than any before shows that the dataset has changed.
        loop.has_seen_all &= loop.largest.covers(shape)
        loop.largest.add(shape, indices, batch)
        self._run.add(shape)
        self.position += 1
        loop.time += 1
        self._start_step()
        return batch

    @property
    def is_at_last_batch(self) -> bool:
        return self.position == self._length

    def end(self) -> None:
        """Ends the epoch.

        This is called at the last batch, since Lightning never asks for one after it. It is called
        again if the loop does ask.
        """
        self.numberings = None
        self.loop.has_seen_all |= self.is_at_last_batch
        if self._skipped and self._gathered:
            gathered.expect(self.loop.place, self._gathered, self.position - self._skipped)

    def _is_steady(self, left: int) -> bool:
        """Whether its memory shows that the `left` steps would add nothing that matters."""
        loop, growth = self.loop, self.loop.floors.growth
        if _seconds_by_line[loop.line] < _SECONDS_UNSKIPPED or growth is None:
            return False
        if growth * left > _negligible_bytes():
            loop.floors.forget_growth()
            return False
        gathers = self._gathered > gathered.FEW_NUMBERS * loop.steps
        ends_soon = left * loop.seconds / loop.steps < _SECONDS_FOR_GATHERING
        return not (loop.epochs == 1 and not self._skipped and gathers and ends_soon)

    def _steps_to_skip(self) -> int:
        loop = self.loop
        left = self._length - self.position - 1 if self._length else _LONGEST_SKIP_OF_STREAM
        period = loop.schedule.period()
        if loop.steps < _FEWEST_STEPS or left < period or not any(loop.work):
            return 0
        # Trials that are compared go by counts alone. To compute values, only training is skipped.
        if is_wanted("compare"):
            trains = loop.last_update is not None
            if trains and not loop.pace or is_wanted("compute") and not trains:
                return 0
        elif not self._is_steady(left):
            return 0
        steps = loop.schedule.next_new_step(loop.time, loop.time + left) - loop.time
        return steps - steps % period

    def _agree(self, topic: str, number: int, choose: Callable[[list[int]], int]) -> int:
        loop = self.loop
        if not loop.is_shared:
            return number
        numbers = ranks.exchange(f"{loop.place}/{loop.epochs}/{self.position}/{topic}", number)
        loop.must_run_whole |= numbers is None
        return choose(numbers) if numbers else 0

    def _skip(self, loader: Any) -> None:
        loop = self.loop
        if loop.must_run_whole or self._length and self.position >= self._length - 1:
            return
        steps = self._agree("steps", self._steps_to_skip(), min)
        if not steps:
            return
        if (
            len(loop.largest.shapes_seen) == 1
            and len(loop.work) > len(loop.schedule.cases_seen) + 4
        ):
            doubt(f"the steps of the loop at {loop.place} differ in size, and most were skipped")
        self._batches = self._batches or Batches(loader, self._load, loop.largest)
        needs_no_look = loop.has_seen_all or is_wanted("compare") and not self._batches.is_stream
        passed = steps if needs_no_look else self._batches.pass_over(loader, steps)
        if self._batches.unseen:
            doubt(f"the loader at {loop.place} is too slow to find its largest batch")
        steps = self._agree("passed", passed, min)
        loop.must_run_whole |= not steps

        # Queue the largest batches that haven't run yet, to be run in place of the last skipped
        # steps. The number that is skipped must stay a whole number of updates.
        largest = loop.largest.batches
        waiting = [kept for shape, kept in largest.items() if not self._run.covers(shape)]
        period = loop.schedule.period()
        count = self._agree("largest", len(waiting), max)
        count = min(count + (steps - count) % period, steps)
        self._queue = (waiting + [*largest.values()][-1:] * count)[:count]
        self._move_on(steps - count)

    def _move_on(self, steps: int) -> None:
        loop = self.loop
        if not steps:
            return
        loop.schedule.skip(loop.time, steps)
        if self.numberings:
            self.numberings.add(steps)
        self.position += steps
        self._skipped += steps
        loop.time += steps
        learning.counts["skipped_updates"] += steps * loop.pace
        if not loop.pace:
            loop.last_update = None
        loop.skipped_growth += steps * (loop.floors.growth or 0)
        unrun.doubt_chance()
        note("skipped", place=loop.place, steps=steps, kept_bytes=int(loop.skipped_growth))
