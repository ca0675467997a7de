"""Smaller values for the numbers that are sizes of the peak's tensors."""

from __future__ import annotations

import re

from .request import CHANGES_RESULTS, ROUNDING, attempt, conduct, facts, propose, users_files
from .texts import Edit, keyword
from .written import Number, numbers

# These choose which of the numbers to try first. The trial shows what each one really is.
_BATCH = re.compile(r"batch|bsz|(^|[^a-z])m?bs?($|[^a-z])", re.I)
_LENGTH = re.compile(r"len|seq|token|block|context|ctx|res|side|height|width|crop|im|frame", re.I)
_PIECE = re.compile(r"chunk|tile|piece|slice|part", re.I)
_ACCUMULATION = re.compile(
    r"grad.*acc|acc.*(step|iter|batch|grad|freq)|accum(ulat(e|ion))?$|\bgas$|update.freq", re.I
)
_EVALUATION = re.compile(r"eval|val|test|infer|predict", re.I)
_SHORTEST_LENGTH = 32
_LEAST_UNHINTED = 4  # a 2 or a 3 is too often something else
_MOST_PROPOSED = 4


def _smaller_batch(size: int) -> int:
    """It goes evenly into the old one, so that an update can keep its number of examples."""
    most = min(max(int(size * facts.share), 1), size // 2)
    return next(it for it in range(most, 0, -1) if size % it == 0 or it <= most // 2)


def _shorter(length: int) -> int:
    shorter = int(length * min(max(facts.share, 0.25), 0.9))
    return shorter - shorter % (64 if shorter >= 256 else 8 if shorter >= 16 else 1)


def _accumulation(everything: list[Number], times: int) -> list[Edit]:
    for number in everything:
        if _ACCUMULATION.search(number.name) and "eval" not in number.name and number.value > 0:
            return number.set_to(str(number.value * times))
    name, option = facts.accumulates_by
    for file in users_files() if name else ():
        calls = [call for call in file.calls(name) if not keyword(call, option)]
        if len(calls) == 1:
            return file.set_keywords(calls[0], **{option: str(times)})
    return []


def _key(number: Number, everything: list[Number]) -> str:
    """It stays the same when the number's value changes."""
    namesakes = [it for it in everything if it.name == number.name]
    first = number if number.name else next(it for it in namesakes if it.value == number.value)
    return f"size {number.name} {namesakes.index(first)}"


def _title(number: Number, size: int) -> str:
    return f"{number.name}={size}" if number.name else f"{size} in place of {number.value}"


def _propose_batch(number: Number, everything: list[Number]) -> None:
    size = _smaller_batch(number.value)
    edits = number.set_to(str(size))
    more: dict[str, object] = {"kind": "size", "key": _key(number, everything)}
    if size <= number.value * facts.share:
        more["frees"] = facts.gap
    more["condition"] = "no example of a batch depends on the others"
    title = _title(number, size)
    effect = CHANGES_RESULTS if facts.mixes_examples else ROUNDING
    if not facts.trains or _EVALUATION.search(number.name):
        return propose(title, ROUNDING, edits, **more)
    if number.value % size == 0 and (added := _accumulation(everything, number.value // size)):
        condition = f"{more['condition']}, and the loop divides a mean loss by the number of parts"
        split = more | {"kind": "split", "condition": condition}
        propose(f"{title}, with accumulation", effect, edits + added, **split)
    propose(title, CHANGES_RESULTS, edits, **more)


def _together(bare: list[Number]) -> Number:
    """A number with no name is often written once for the inputs and once for the labels."""
    return Number("", bare[0].value, lambda text: [e for it in bare for e in it.set_to(text)])


def propose_sizes() -> None:
    everything = numbers()
    rows = {model["most_rows"] for model in conduct.models.values()} | {facts.rows}
    inputs = {size for model in conduct.models.values() for size in model["largest_input"]}
    lengths = {it for it in inputs | set(facts.sizes) if it >= _SHORTEST_LENGTH}
    sized = [it for it in everything if it.value > 1 and not _ACCUMULATION.search(it.name)]
    named = [it for it in sized if it.name]
    bare = [
        _together([it for it in sized if not it.name and it.value == value])
        for value in dict.fromkeys(it.value for it in sized if not it.name)
    ]

    def divides_rows(number: Number) -> bool:
        return any(
            size % number.value == 0 or number.value % size == 0 for size in rows if size > 1
        )

    batches = [it for it in named if _BATCH.search(it.name) and divides_rows(it)]
    batches.sort(key=lambda it: (it.value not in facts.sizes, it.value not in rows))
    others = [it for it in named + bare if it.value not in facts.weight_sizes]
    # A model that is given one tensor again and again is given all of the data, and not a batch.
    takes_batches = all(it["gets_batches"] for it in conduct.models.values() if it["weights"])
    unhinted = [it for it in others if it.value in rows and it.value >= _LEAST_UNHINTED]
    batches = batches or unhinted * takes_batches
    for number in batches[:_MOST_PROPOSED]:
        with attempt:
            _propose_batch(number, everything)

    spare = [it for it in named if it.value in facts.spare_sizes and it.value not in rows]
    spare.sort(key=lambda it: (not _BATCH.search(it.name), it.value in facts.weight_sizes))
    pieces = [it for it in named if _PIECE.search(it.name) and it.value in facts.sizes]
    long = [it for it in named if _LENGTH.search(it.name) and it.value in inputs & lengths]
    long += [it for it in named if _LENGTH.search(it.name) and it in others and it.value in lengths]
    long += [it for it in others if it.value in inputs & lengths]
    long = [it for it in long if it.value not in rows]
    for number in list(dict.fromkeys(spare + pieces + long * (facts.share > 0)))[:_MOST_PROPOSED]:
        with attempt:
            is_spare = number in spare
            size = max(number.value // 4, 1) if is_spare else _shorter(number.value)
            propose(
                _title(number, size),
                CHANGES_RESULTS,
                number.set_to(str(size)),
                kind="reserve" if is_spare else "size",
                key=_key(number, everything),
                last_resort=not is_spare,
            )
