"""Notices when results that a shortened loop gathered on the CPU go back to the GPU.

There are fewer of them than the whole loop would have gathered, so they need too little memory.
"""

from __future__ import annotations

import sys

from .notes import doubt
from .simulator import shared
from .source import is_users, outwards

# Up to this much in a step is a loss or a score, and not a batch of results.
FEW_NUMBERS = 64
_place = ""
_least = _most = 0


def expect(place: str, size: int, steps: int) -> None:
    """Notes that `steps` steps of the loop at `place` ran, and copied `size` bytes to the CPU."""
    global _place, _least, _most
    # A later copy to the GPU of about this size is taken to be those results. It may be 4 times
    # larger or smaller, since they may be cast or cut first. If each step read only a few numbers,
    # the size must match exactly, because such reads and small copies are both common.
    leeway = 4 if size > FEW_NUMBERS * steps else 1
    _place, _least, _most = place, size // leeway, size * leeway


def watch(wanted: bool) -> None:
    """Turns the watch for such copies on or off. It is off in steps, which copy their batches."""
    shared.least_watched_upload = _least
    shared.most_watched_upload = _most if wanted else 0


def came_back() -> None:
    # Only the user's own copies count. A library copies weights, as when it loads a checkpoint.
    frame = next(outwards(sys._getframe()), None)
    if frame and is_users(frame.f_code.co_filename):
        doubt(f"the results of the loop at {_place} may go back to the GPU, and most were skipped")
