"""Finds the whole numbers that a user could change: in the command, in settings and in the code."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .options import in_word, set_option, usable_options
from .request import command, conduct, parser, users_files
from .texts import Edit, File, last_name

_LARGEST_SETTINGS = 64 << 10
# As YAML, JSON, TOML and a shell script write one, before any comment on its line.
_SETTING = re.compile(rb"""#.*|([A-Za-z_][\w.-]*)["']?[ \t]*[:= ][ \t]*(\d+)(?![\w.-])""")
_SHAPING = re.compile(r"rand(n|int|perm)?|zeros|ones|empty|full|arange|view|reshape|expand|split")


class Number(NamedTuple):
    name: str  # empty if it has none
    value: int
    set_to: Callable[[str], list[Edit]]


def _in_command() -> Iterator[Number]:
    options = usable_options()
    for name, option in options.items():
        if type(option["value"]) is int:
            yield Number(name, option["value"], functools.partial(set_option, option))
    flags = {flag for option in options.values() for flag in option["flags"]}
    for index, word in enumerate(command[1:], 1):
        if match := re.fullmatch(r"(?:(.+)=)?([0-9]+)", word):
            name = match[1] or (command[index - 1] if command[index - 1].startswith("-") else "")
            if name not in flags:
                set_to = functools.partial(in_word, index, match.start(2))
                yield Number(name.lstrip("-+"), int(match[2]), set_to)


def _replacing(path: str, span: tuple[int, int], text: str) -> list[Edit]:
    return [Edit(path, *span, text.encode())]


def _in_settings() -> Iterator[Number]:
    scripts = [os.path.abspath(word) for word in command if word.endswith(".sh")]
    for path in dict.fromkeys(scripts + parser.settings + conduct.settings):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SETTINGS:
            with open(path, "rb") as file:
                for match in _SETTING.finditer(file.read()):
                    if match[1]:
                        set_to = functools.partial(_replacing, path, match.span(2))
                        yield Number(match[1].decode(), int(match[2]), set_to)


def _name_of(file: File, node: ast.Constant) -> str | None:
    """Empty for a bare size of a tensor, and None for a number that is no size."""
    parent = file.parents[node]
    if isinstance(parent, ast.keyword):
        call = file.parents[parent]
        if parent.arg == "default" and isinstance(call, ast.Call) and call.args:
            return None if usable_options() else str(getattr(call.args[0], "value", ""))
        return parent.arg
    if isinstance(parent, (ast.Assign, ast.AnnAssign)):
        return last_name(parent.targets[0] if isinstance(parent, ast.Assign) else parent.target)
    if isinstance(parent, ast.Dict) and node in parent.values:
        return str(getattr(parent.keys[parent.values.index(node)], "value", ""))
    if isinstance(parent, ast.arguments):
        named = zip(reversed([*parent.posonlyargs, *parent.args]), reversed(parent.defaults))
        pairs = [*named, *zip(parent.kwonlyargs, parent.kw_defaults)]
        return next(argument.arg for argument, default in pairs if default is node)
    if isinstance(parent, (ast.Tuple, ast.List)):
        outer = file.parents[parent]
        if isinstance(outer, ast.Assign) and isinstance(names := outer.targets[0], ast.Tuple):
            return last_name(names.elts[min(parent.elts.index(node), len(names.elts) - 1)])
        parent = outer
    if isinstance(parent, ast.Call):
        if last_name(parent).endswith("Loader") and parent.args[1:2] == [node]:
            return "batch_size"
        return "" if _SHAPING.fullmatch(last_name(parent)) else None
    return None


def _in_code() -> Iterator[Number]:
    for file in users_files():
        for node in file.nodes(ast.Constant):
            if type(node.value) is int and (name := _name_of(file, node)) is not None:
                yield Number(name, node.value, functools.partial(file.replace, node))


def numbers() -> list[Number]:
    """Those that are easiest to change come first."""
    return [*_in_command(), *_in_settings(), *_in_code()]
