"""A model: a torch.nn.Module with all the modules inside it."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from .inert import bases, class_attributes, field, is_a
from .names import full_name, learn_class, shown_class, shown_name
from .places import Place, Root
from .tensors import Module, Tensor, dtype_of, memory_of, needs_gradient

# What torch.nn.Module keeps its contents in. The user never types these names.
CONTENTS = ("_modules", "_parameters", "_buffers")


def entries(module: Any, table: str) -> list[tuple[str, Any]]:
    found = field(module, table)
    return list(dict.items(found)) if is_a(found, dict) else []


def children(module: Any) -> list[tuple[str, Any]]:
    return [(name, child) for name, child in entries(module, "_modules") if is_a(child, Module)]


def tree(
    module: Any, seen: set[int], path: tuple[str, ...] = ()
) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Each module that isn't in `seen`, with the names that lead to it."""
    if id(module) not in seen:
        seen.add(id(module))
        yield module, path
        for name, child in children(module):
            yield from tree(child, seen, (*path, name))


def written(path: tuple[str, ...], numbers: bool = True) -> str:
    """As in ".layers[3].mlp"."""
    return "".join(
        f".{name}" if shown_name(name) else f"[{name if numbers and name.isdigit() else '*'}]"
        for name in path
    )


def class_names(module: Any) -> list[str]:
    return [full_name(cls) for cls in bases(type(module))[:-2]]


class Model:
    def __init__(self, module: Any, place: Place, seen: set[int]) -> None:
        """Leaves out the modules in `seen`, which belong to other models, and adds its own."""
        if place.root.origin == "unnamed":
            place = Place.of(Root(shown_class(type(module)), "unnamed", value=module))
        self.module = module
        self.place = place
        self.members = list(tree(module, seen))
        for member, _ in self.members:
            learn_class(type(member))

    def tensors(self, table: str) -> list[Any]:
        found = (value for member, _ in self.members for _, value in entries(member, table))
        return list({id(value): value for value in found if is_a(value, Tensor)}.values())

    def hooks(self) -> Iterator[CodeType]:
        """The code that its forward and backward passes call back."""
        for member, _ in self.members:
            for table in ("_forward_pre_hooks", "_forward_hooks", "_backward_hooks"):
                for _, hook in entries(member, table):
                    call = class_attributes(type(hook)).get("__call__")
                    # A bound method and a functools.partial both refer to their function.
                    found = (hook, call, *gc.get_referents(hook))
                    yield from (f.__code__ for f in found if type(f) is FunctionType)

    def parts(self) -> set[int]:
        """Whatever holds one of these keeps some of its memory."""
        return {id(self.module), *map(id, self.tensors("_parameters"))}

    def facts(self, running: set[int], optimized: set[int]) -> dict[str, Any]:
        """`running` are the modules in a call now, and `optimized` the weights of optimizers."""
        by_dtype: dict[str, int] = {}
        on_gpus = trainable = updated = halves = 0
        for weight in self.tensors("_parameters"):
            whole = Tensor.numel(weight) * Tensor.element_size(weight)
            by_dtype[dtype_of(weight)] = by_dtype.get(dtype_of(weight), 0) + whole
            size = sum(memory.used for memory in memory_of(weight))
            on_gpus += size
            trainable += size if needs_gradient(weight) else 0
            updated += size if needs_gradient(weight) and id(weight) in optimized else 0
            halves += size if dtype_of(weight).endswith("float16") else 0
        members = [member for member, _ in tree(self.module, set())]
        switched = [m for m in members if field(m, "gradient_checkpointing") is True]
        kinds = {id(type(member)): member for member in members}.values()
        attention = field(field(self.module, "config"), "_attn_implementation_internal")
        table_sizes = (field(member, "num_embeddings") for member in members)
        known_attention = type(attention) is str and attention in ("eager", "sdpa")
        # A wrapper, such as torch.compile's, has no mode of its own.
        modes = (field(member, "training") for member in [*switched, self.module, *members])
        return {
            "path": self.place.path,
            "class_name": shown_class(type(self.module)),
            "classes": sorted({name for member in kinds for name in class_names(member)}),
            "bases": class_names(self.module),
            "dtype": max(by_dtype, key=lambda dtype: by_dtype[dtype], default=""),
            "bytes": on_gpus,
            "whole_bytes": sum(by_dtype.values()),
            "trainable_bytes": trainable,
            "optimized_bytes": updated,
            "half_bytes": halves,
            "training": next((mode for mode in modes if type(mode) is bool), False),
            "checkpointing": bool(switched),
            "vocabulary": max((n for n in table_sizes if type(n) is int), default=0),
            "attention": attention if known_attention else "",
            "running": any(id(member) in running for member in members),
        }
