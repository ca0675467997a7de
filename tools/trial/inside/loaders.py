"""Wraps PyTorch's DataLoader, so that loop.py can choose the batches that a loop gets."""

from __future__ import annotations

import contextlib
import inspect
import opcode
import sys
import weakref
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

from . import gathered, sightings, tracer
from .loop import Epoch, Loop
from .notes import is_wanted, note_once
from .patching import around
from .source import outwards, place, tree_of, users_place

_ATTRIBUTE = "_gpuwatch_epoch"
_loops: dict[Hashable, Loop] = {}
_open: weakref.WeakSet[Epoch] = weakref.WeakSet()


def _reader() -> FrameType | None:
    """Gives the frame whose `for` loop reads the loader.

    A loop that calls next() counts its own steps, so skipping batches wouldn't shorten it.
    """
    for frame in outwards(sys._getframe()):
        code = frame.f_code
        passes_on = code.co_flags & inspect.CO_GENERATOR or code.co_name == "__next__"
        if not passes_on or code.co_name == "<genexpr>":
            # CPython pads an instruction with zeros for its cache. Strip them to find the opcode.
            operations = code.co_code[: frame.f_lasti + 1 : 2].rstrip(b"\0")
            loops = operations[-1] == opcode.opmap["FOR_ITER"]
            known = loops or sightings.is_trainers(code.co_filename)
            return frame if known and tree_of(code.co_filename) else None
    return None


def _length(loader: Any) -> int | None:
    """Gives the number of batches, or None for a stream, whose own length may be only a guess."""
    try:
        return len(loader) if loader._dataset_kind == 0 else None
    except TypeError:
        return None


def _begin(loader: Any, load: Callable[[Any], Any]) -> Epoch | None:
    frame = _reader()
    if not frame or not is_wanted("skip") or not tracer.is_possible():
        return None
    file, length = frame.f_code.co_filename, _length(loader)
    key = frame.f_code, frame.f_lasti
    where = users_place() if sightings.is_trainers(file) else place(file, frame.f_lineno)
    identity = key, id(loader._dataset), length
    if not (loop := _loops.get(identity)):
        loop = _loops[identity] = Loop(where, key)
        # A Loop keeps its largest batches, which may be on the GPU. Drop it with its dataset.
        with contextlib.suppress(TypeError):
            weakref.finalize(loader._dataset, _loops.pop, identity, None)
    for other in list(_open):
        if other.loop.line == key:
            # This line has another epoch open. Either it reads two loaders together, as with zip(),
            # and neither may be skipped, or it left that epoch early.
            if other.position == 1 and other.loop is not loop:
                other.loop.must_run_whole = loop.must_run_whole = True
            _close(other)
    sightings.follow(file)
    epoch = Epoch(loop, length, load)
    _open.add(epoch)
    return epoch


def _close(epoch: Epoch) -> None:
    if epoch in _open:
        _open.discard(epoch)
        epoch.end()


def _next(loader: Any, load: Callable[[Any], Any]) -> Any:
    # A loader with persistent workers uses one iterator for all its epochs.
    if loader._num_yielded == 0:
        setattr(loader, _ATTRIBUTE, _begin(loader, load))
    epoch: Epoch | None = getattr(loader, _ATTRIBUTE, None)
    if not epoch:
        return load(loader)
    tracer.stop("loaders")
    gathered.watch(False)
    seen = sightings.take()
    if epoch.position:
        epoch.end_step(seen)
    elif outer := max(set(_open) - {epoch}, key=lambda other: other.step_began, default=None):
        # This loop runs within a step of that one, as an evaluation may.
        outer.seen_earlier.update(seen)
    try:
        batch = epoch.next_batch(loader)
        if epoch.is_at_last_batch:
            epoch.end()
        return batch
    except StopIteration:
        _close(epoch)
        setattr(loader, _ATTRIBUTE, None)
        raise
    finally:
        sightings.take()
        gathered.watch(not _open)
        if _open:
            tracer.start("loaders")


def _note_empty(loader: Any) -> None:
    samples = len(loader._dataset) if _length(loader) is not None else 0
    batch_size = getattr(loader._index_sampler, "batch_size", 0) or 0
    note_once("empty_loader", place=users_place(), samples=samples, batch_size=batch_size)


def start(torch: Any) -> None:
    @around(torch, "utils.data.dataloader._BaseDataLoaderIter.__next__")
    def _(load: Any, loader: Any) -> Any:
        is_first = loader._num_yielded == 0
        try:
            return _next(loader, load)
        except StopIteration:
            if is_first:
                _note_empty(loader)
            raise
