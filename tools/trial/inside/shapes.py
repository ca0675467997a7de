"""Compares batches by their sizes."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

# A batch's sizes, each under its path within the batch. All the items of a list share one path.
Shape = frozenset[tuple[str, int]]
_DEEPEST = 6
_LONGEST_RECORD = 4


def _measure(
    thing: Any, path: str, sizes: dict[str, int], depth: int, arrays: dict[int, Any]
) -> None:
    def add(lengths: Any) -> None:
        for axis, length in enumerate(lengths):
            sizes[f"{path}/{axis}"] = max(sizes.get(f"{path}/{axis}", 0), int(length))
        sizes[f"{path}/all"] = sizes.get(f"{path}/all", 0) + int(math.prod(lengths))

    if isinstance(getattr(thing, "shape", None), tuple):
        add(thing.shape)
        arrays[id(thing)] = thing
    elif isinstance(thing, (str, bytes)):
        path += "/text"
        add([len(thing)])
    elif depth == _DEEPEST or thing is None or isinstance(thing, (numbers.Number, type)):
        pass
    elif isinstance(thing, Mapping):
        for key, item in thing.items():
            _measure(item, f"{path}.{key}", sizes, depth + 1, arrays)
    elif isinstance(thing, (list, tuple)):
        add([len(thing)])
        # A short list at the top holds different things, such as inputs and labels, so each item
        # gets a path of its own.
        is_record = depth == 0 and len(thing) <= _LONGEST_RECORD
        if is_record or not (thing and isinstance(thing[0], numbers.Number)):
            for index, item in enumerate(thing):
                _measure(item, f"{path}[{index if is_record else ''}]", sizes, depth + 1, arrays)
    else:
        _measure(getattr(thing, "__dict__", None), path, sizes, depth + 1, arrays)


def shape_of(batch: object) -> Shape:
    sizes: dict[str, int] = {}
    _measure(batch, "", sizes, 0, {})
    return frozenset(sizes.items())


def copy_of(batch: Any) -> Any:
    """Copies a batch's dicts and lists, which a step may change, but shares its tensors."""
    arrays: dict[int, Any] = {}
    _measure(batch, "", {}, 0, arrays)
    try:
        return copy.deepcopy(batch, arrays)
    except Exception:
        return batch


class Kept(NamedTuple):
    """A batch to run later: the indices of its samples if they are known, or else the batch."""

    indices: Any = None
    batch: Any = None


def has_text(shape: Shape) -> bool:
    return any("/text/" in path for path, _ in shape)


def is_within(shape: Shape, other: Shape) -> bool:
    sizes = dict(other)
    return all(size <= sizes.get(path, 0) for path, size in shape)


class Largest:
    """Keeps the largest batches. One is dropped only if another is as large in every dimension."""

    def __init__(self) -> None:
        self.batches: dict[Shape, Kept] = {}
        self.shapes_seen: set[Shape] = set()

    def add(self, shape: Shape, indices: Any = None, batch: Any = None) -> None:
        if shape not in self.shapes_seen and not self.covers(shape):
            kept = {it: own for it, own in self.batches.items() if not is_within(it, shape)}
            self.batches = kept | {
                shape: Kept(indices, copy_of(batch) if indices is None else None)
            }
        self.shapes_seen.add(shape)

    def covers(self, shape: Shape) -> bool:
        return any(is_within(shape, other) for other in self.batches)
