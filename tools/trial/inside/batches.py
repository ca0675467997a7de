"""Skips a loader's batches without running steps on them, and remembers the largest ones."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from .shapes import Kept, Largest, Shape, copy_of, has_text, shape_of

# Loading batches only to see their sizes may take this long, over the whole run.
_SECONDS_FOR_LOOKING = 40.0
_SECONDS_TO_JUDGE_SPEED = 3.0
_seconds_looked = 0.0


def _stacks_samples(loader: Any) -> bool:
    """Whether the loader stacks its samples, which works only if all in a batch have one shape."""
    collate = getattr(loader._collate_fn, "data_collator", loader._collate_fn)
    name = getattr(collate, "__name__", "")
    return bool(loader._auto_collation) and name in ("default_collate", "default_data_collator")


def _has_one_shape(loader: Any) -> bool:
    """Whether no batch can be larger than the first, given that it stacks its samples."""
    data = sys.modules["torch"].utils.data
    dataset, batcher = loader._dataset, loader._index_sampler
    while type(dataset) is data.Subset:
        dataset = dataset.dataset
    batcher = getattr(batcher, "batch_sampler", batcher)  # within accelerate's own
    if type(batcher) is not data.BatchSampler:
        return False
    # If the samples are shuffled, one of another shape would land in a batch with the others and
    # make the stacking fail. So a program that works has samples of one shape.
    sampler = batcher.sampler
    shuffles = isinstance(sampler, data.RandomSampler) or getattr(sampler, "shuffle", None) is True
    return type(dataset) is data.TensorDataset or shuffles and batcher.batch_size > 1


class Batches:
    """What is left of one epoch. `loader` is PyTorch's iterator, and `load` its own __next__."""

    def __init__(self, loader: Any, load: Callable[[Any], Any], largest: Largest) -> None:
        self._largest = largest
        self._load = load
        self.is_stream = loader._dataset_kind == 1
        self.unseen = 0  # batches that were passed over without knowing their sizes
        self._samples_seen: set[tuple[int, Shape]] = set()
        self._is_loading = True
        self._indices: Iterator[Any] = iter(())
        if not self.is_stream:
            # The loader still gives what its workers have begun. The rest is loaded here.
            self._indices, loader._sampler_iter = loader._sampler_iter, iter(())
            kinds = sys.modules["torch.utils.data.dataloader"]._DatasetKind
            self._fetch = kinds.create_fetcher(
                0, loader._dataset, loader._auto_collation, loader._collate_fn, loader._drop_last
            ).fetch
        shapes = largest.shapes_seen
        self._stacks = (
            _stacks_samples(loader) and len(shapes) <= 2 and not any(map(has_text, shapes))
        )
        self.needs_no_look = not self.is_stream and self._stacks and _has_one_shape(loader)

    def next(self, loader: Any) -> tuple[Any, Any]:
        """Gives the next batch's indices, or None if they aren't known, and the batch itself."""
        if self._is_loading:
            with contextlib.suppress(StopIteration):
                return None, self._load(loader)
            self._is_loading = False
        indices = next(self._indices)
        return indices, self._fetch(indices)

    def again(self, kept: Kept) -> Any:
        return copy_of(kept.batch) if kept.indices is None else self._fetch(kept.indices)

    def _look_at_next(self, loader: Any) -> None:
        if self._is_loading or not self._stacks:
            indices, batch = self.next(loader)
            self._largest.add(shape_of(batch), indices, batch)
            return
        indices = next(self._indices)
        sample = len(indices), shape_of(self._fetch(indices[:1]))
        if sample not in self._samples_seen:
            self._samples_seen.add(sample)
            self._largest.add(shape_of(self._fetch(indices)), indices)

    def pass_over(self, loader: Any, count: int) -> int:
        """Skips `count` batches, or fewer if a stream ends or is slow, and gives how many."""
        global _seconds_looked
        if self.needs_no_look:
            return count
        began, passed = time.monotonic(), 0
        with contextlib.suppress(StopIteration):
            while passed < count and not self.unseen:
                spent = time.monotonic() - began
                can_judge = spent > _SECONDS_TO_JUDGE_SPEED and not self.is_stream
                in_all = spent * count / max(passed, 1) if can_judge else spent
                if _seconds_looked + in_all > _SECONDS_FOR_LOOKING:
                    break
                self._look_at_next(loader)
                passed += 1
        _seconds_looked += time.monotonic() - began
        if self.is_stream:
            return passed
        self.unseen += count - passed
        return count
