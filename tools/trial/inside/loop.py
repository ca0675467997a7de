"""Decides which steps of a loop are run.

Once its memory is steady, it runs only the steps at which it does something new, and its last. Its
counters are advanced over the rest. loaders.py and turns.py apply this to their kinds of loop.
"""

from __future__ import annotations

import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from . import gathered, learning, ranks, sightings, tracer, unrun
from .counters import Numberings
from .floors import Floors, floor_now
from .notes import is_wanted, note
from .ranges import consume
from .schedule import Schedule
from .shapes import Largest
from .sightings import Sightings
from .simulator import shared

# Nothing is skipped until a loop has run this long. So a short loop runs whole, and a long one has
# time to show how its memory and its counters behave.
_SECONDS_UNSKIPPED = 2.0
_FEWEST_STEPS = 6
_FEWEST_OUTER_STEPS = 3  # for a loop whose steps are themselves loops, as epochs are
# A loop that gathers results on the CPU runs whole if it will end within this time, because the
# program may use all of those results later.
_SECONDS_FOR_GATHERING = 10.0
LONGEST_SKIP = 1_000_000  # where a loop's length isn't known
# The time spent in each loop. It is kept by line, since each epoch may have a new dataset.
seconds_by_line: dict[object, float] = defaultdict(float)
open_epochs: weakref.WeakSet[Epoch] = weakref.WeakSet()


def _negligible_bytes() -> int:
    """Growth up to this is skipped, and added to what the program needs."""
    card = sys.modules["torch"].cuda.get_device_properties(0).total_memory
    return int(min(card, 24 << 30) // 50)


class Loop:
    """One loop of the program's, in all its epochs."""

    def __init__(self, place: str, line: object) -> None:
        self.place, self.line = place, line
        self.schedule, self.floors, self.largest = Schedule(), Floors(), Largest()
        self.time = 0  # steps run or skipped
        self.uncounted = 0  # the most steps that an epoch takes before it is noticed
        self.steps = self.epochs = 0
        self.seconds = 0.0
        self.work: set[float] = set()  # about the bytes that each step asked for
        self.has_seen_all = self.is_shared = self.must_run_whole = False
        self.reads_loader = self.picks_data = False
        self.steps_with_loop = self.steps_with_loader = 0
        self.skipped_growth = 0.0
        self.blocks_at_start = 0
        # The step of the last update, and the updates that a step makes on average.
        self.last_update: int | None = None
        self.pace = 0.0

    @property
    def has_inner_loop(self) -> bool:
        """Whether its steps are epochs. An evaluation now and then doesn't make them so."""
        return 2 * self.steps_with_loop > self.steps

    @property
    def has_inner_loader(self) -> bool:
        return 2 * self.steps_with_loader > self.steps


class Epoch:
    """One pass through a loop.

    `length` is its number of steps, if that is known. `iterator` is the range that counts them.
    """

    reads_loader = False

    def __init__(self, loop: Loop, length: int | None, iterator: Any) -> None:
        self.loop, self.length, self.iterator = loop, length, iterator
        self.position = self.skipped = self._gathered = 0
        self.began = loop.time
        self.numberings: Numberings | None = None
        self.seen = Sightings()  # in this step so far
        self._floor = floor_now()
        if self._floor.blocks <= loop.blocks_at_start:
            loop.skipped_growth = 0
        loop.blocks_at_start = self._floor.blocks
        loop.epochs += 1
        loop.reads_loader = self.reads_loader
        self._last_tally = self._tally = learning.tally()
        self.start_step()
        open_epochs.add(self)

    def is_running(self) -> bool:
        """False once the program is known to have left the loop."""
        return True

    def start_step(self) -> None:
        self.step_began, self._collectives = time.monotonic(), ranks.collectives()
        self._to_host, self._tally = shared.bytes_to_host, learning.tally()
        self.inner: dict[Loop, int] = {}  # the loops within this step, with their times before it

    def end_step(self) -> bool:
        """Gives whether the step kept more memory than steps usually do."""
        loop, before = self.loop, self._floor
        after = self._floor = floor_now()
        seconds = time.monotonic() - self.step_began
        loop.seconds += seconds
        seconds_by_line[loop.line] += seconds
        loop.steps += 1
        loop.steps_with_loop += bool(self.inner)
        loop.steps_with_loader += any(it.reads_loader for it in self.inner)
        loop.is_shared |= ranks.collectives() != self._collectives
        # Round the figure, since a few bytes may depend on a count such as that of the labels.
        loop.work.add(float(f"{after.requested - before.requested:.3g}"))
        self._gathered += shared.bytes_to_host - self._to_host
        period = loop.schedule.period()
        kept = loop.floors.add_step(before, after, self.position, period, loop.has_inner_loop)
        # A leak must not make two trials that are compared take other steps.
        kept = kept and not is_wanted("compare")
        self._last_tally = learning.tally() - self._tally
        if updates := self._last_tally["updates"]:
            if loop.last_update is not None:
                loop.pace = loop.pace or updates / (loop.time - loop.last_update)
            loop.last_update = loop.time
        loop.schedule.add_step(loop.time - 1, self.began, self.seen, kept, loop.has_inner_loop)
        loop.picks_data |= self.seen.has_picked
        self.seen = Sightings()
        return kept

    def end(self) -> None:
        self.numberings = None
        if self.skipped and self._gathered:
            gathered.expect(self.loop.place, self._gathered, self.position - self.skipped)

    def close(self) -> None:
        if self in open_epochs:
            open_epochs.discard(self)
            self.end()

    def _is_steady(self, left: int) -> bool:
        """Whether its memory shows that the `left` steps would add nothing that matters."""
        loop, growth = self.loop, self.loop.floors.growth
        if seconds_by_line[loop.line] < _SECONDS_UNSKIPPED or growth is None:
            return False
        if growth * left > _negligible_bytes():
            loop.floors.forget_growth()
            return False
        gathers = self._gathered > gathered.FEW_NUMBERS * loop.steps
        ends_soon = left * loop.seconds / loop.steps < _SECONDS_FOR_GATHERING
        return not (loop.epochs == 1 and not self.skipped and gathers and ends_soon)

    def steps_to_skip(self) -> int:
        loop = self.loop
        left = self.length - self.position - 1 if self.length else LONGEST_SKIP
        period = loop.schedule.period()
        fewest = _FEWEST_OUTER_STEPS if loop.has_inner_loop else _FEWEST_STEPS
        # An edit may move a step's work to the host, and trials that are compared must still agree.
        works = any(loop.work) or is_wanted("compare") and not self.reads_loader
        if loop.steps < fewest or left < period or not works:
            return 0
        # Trials that are compared go by counts alone. To compute values, only training is skipped.
        if is_wanted("compare"):
            trains = loop.last_update is not None
            if trains and not loop.pace or is_wanted("compute") and not trains:
                return 0
        elif not self._is_steady(left):
            return 0
        steps = loop.schedule.next_new_step(loop.time, loop.time + left) - loop.time
        # An inner loop may do something new at a step that lies many epochs ahead.
        for inner, before in self.inner.items():
            if each := inner.time - before + inner.uncounted:
                new = inner.schedule.next_new_step(inner.time, inner.time + steps * each, True)
                steps = (new - inner.time) // each
        return steps - steps % period

    def agree(self, topic: str, number: int, choose: Callable[[list[int]], int]) -> int:
        loop = self.loop
        if not loop.is_shared:
            return number
        numbers = ranks.exchange(f"{loop.place}/{loop.epochs}/{self.position}/{topic}", number)
        loop.must_run_whole |= numbers is None
        return choose(numbers) if numbers else 0

    def advance(self, steps: int) -> None:
        loop = self.loop
        if not steps:
            return
        loop.schedule.skip(loop.time, steps)
        if self.iterator:
            consume(self.iterator, steps)
        if self.numberings:
            self.numberings.add(steps)
        self.position += steps
        self.skipped += steps
        loop.time += steps
        learning.credit(self._last_tally, steps, loop.pace, trains=loop.last_update is not None)
        if not loop.pace:
            loop.last_update = None
        loop.skipped_growth += steps * (loop.floors.growth or 0)
        unrun.doubt_chance()
        gathered.expect_lists(loop.place)
        note("skipped", place=loop.place, steps=steps, kept_bytes=int(loop.skipped_growth))


def between_steps(epoch: Epoch | None) -> None:
    """Shares out what the program has passed since the last step of any loop began.

    `epoch` has just ended a step. It is None where a loop is about to take its first.
    """
    seen = sightings.take()
    for other in [it for it in open_epochs if not it.is_running()]:
        other.close()
    around = sorted(set(open_epochs) - {epoch}, key=lambda other: other.step_began)
    # An outer loop advances the counters of those within it, and their conditions may test its own.
    for other in around:
        if not other.reads_loader:
            other.seen.update(seen)
            if epoch and other.step_began < epoch.step_began:
                other.inner.setdefault(epoch.loop, epoch.began)
    if owner := epoch or (around[-1] if around else None):
        owner.seen.update(seen)


def follow_lines() -> None:
    """Traces the program while any loop is open."""
    sightings.take()
    gathered.watch(not any(it.reads_loader for it in open_epochs))
    if open_epochs:
        tracer.start("loops")
