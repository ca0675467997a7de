"""The user's Python files, and edits of them that leave every other byte as it is."""

from __future__ import annotations

import ast
import codecs
import functools
import io
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

Node = TypeVar("Node", bound=ast.AST)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.While)


class Edit(NamedTuple):
    file: str  # empty for the command, whose words have a zero byte after each
    begin: int  # in bytes
    end: int
    text: bytes


class NoEdit(Exception):
    """The source doesn't have the form that an edit needs."""


def only(items: list[Node]) -> Node:
    if len(items) != 1:
        raise NoEdit
    return items[0]


def last_name(node: ast.AST) -> str:
    """ "step" for `self.optimizer.step`, and for a call of it."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def calls_in(statement: ast.AST, *names: str) -> list[ast.Call]:
    """Without those of the statements that it contains."""
    blocks = (ast.stmt, ast.ExceptHandler)
    parts = [it for it in ast.iter_child_nodes(statement) if not isinstance(it, blocks)]
    calls = [it for part in parts for it in ast.walk(part) if isinstance(it, ast.Call)]
    return [call for call in calls if not names or last_name(call) in names]


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((it.value for it in call.keywords if it.arg == name), None)


class File:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.path, self.bytes = path, file.read()
        self.tree = ast.parse(self.bytes)
        encoding = tokenize.detect_encoding(io.BytesIO(self.bytes).readline)[0]
        self._encoding = encoding.replace("-sig", "")
        first = len(codecs.BOM_UTF8) if encoding.endswith("-sig") else 0
        self._starts = [first, *(it.end() for it in re.finditer(rb"\r\n?|\n", self.bytes))]
        self._starts.append(len(self.bytes))
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def _line(self, number: int) -> bytes:
        return self.bytes[self._starts[number - 1] : self._starts[number]].rstrip(b"\r\n")

    def _offset(self, line: int, column: int) -> int:
        """Python counts columns in UTF-8, whatever the file's encoding is."""
        before = self._line(line).decode(self._encoding).encode()[:column]
        return self._starts[line - 1] + len(before.decode().encode(self._encoding))

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        end = self._offset(node.end_lineno or 0, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def text(self, node: ast.expr) -> str:
        return self.bytes[slice(*self.span(node))].decode(self._encoding)

    def nodes(self, kind: type[Node]) -> list[Node]:
        return [node for node in ast.walk(self.tree) if isinstance(node, kind)]

    def calls(self, *names: str) -> list[ast.Call]:
        return [call for call in self.nodes(ast.Call) if last_name(call) in names]

    def statement_at(self, line: int) -> ast.stmt:
        around = [it for it in self.nodes(ast.stmt) if it.lineno <= line <= (it.end_lineno or 0)]
        return only(around[-1:])

    def outwards(self, node: ast.AST) -> Iterator[ast.AST]:
        """What it lies in, as far as its function or the module."""
        while node in self.parents:
            node = self.parents[node]
            yield node
            if isinstance(node, FUNCTIONS):
                return

    def scope(self, node: ast.AST) -> ast.AST:
        return [*self.outwards(node)][-1]

    def loops(self, node: ast.AST) -> list[ast.For | ast.While]:
        return [it for it in self.outwards(node) if isinstance(it, LOOPS)]

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = [value for _, value in ast.iter_fields(self.parents[statement])]
        return next(it for it in fields if isinstance(it, list) and statement in it)

    def edit(self, begin: int, end: int, text: str) -> list[Edit]:
        return [Edit(self.path, begin, end, text.encode(self._encoding))]

    def replace(self, node: ast.expr | ast.stmt, text: str) -> list[Edit]:
        return self.edit(*self.span(node), text)

    def wrap(self, node: ast.expr, start: str, finish: str) -> list[Edit]:
        begin, end = self.span(node)
        return (self.edit(begin, begin, start) if start else []) + self.edit(end, end, finish)

    def call_method(self, node: ast.expr, call: str) -> list[Edit]:
        if self.text(node).endswith(".detach()") and not (call := call.removeprefix(".detach()")):
            return []
        is_plain = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
        return self.wrap(node, "", call) if is_plain else self.wrap(node, "(", ")" + call)

    def set_keywords(self, call: ast.Call, **values: str) -> list[Edit]:
        edits, (_, end) = [], self.span(call)
        ends = [self.span(it)[1] for it in call.keywords] + [self.span(it)[1] for it in call.args]
        # An argument's own brackets aren't in its span, so a new one goes after those.
        tail = self.bytes[max(ends, default=end - 1) : end - 1]
        at = end - 1 if b")" in tail.partition(b"#")[0] else end - 1 - len(tail)
        for name, value in values.items():
            if given := keyword(call, name):
                edits += self.replace(given, value)
            elif mappings := [it.value for it in call.keywords if not it.arg]:
                # The mapping may have the keyword too, and to give one twice is an error.
                edits += self.wrap(mappings[0], "", f' | {{"{name}": {value}}}')
            else:
                edits += self.edit(at, at, f"{', ' if ends else ''}{name}={value}")
                ends.append(at)
        return edits

    def _indent(self, statement: ast.stmt) -> str:
        indent = self._line(statement.lineno)[: statement.col_offset]
        if indent.strip() or getattr(statement, "decorator_list", None):
            raise NoEdit
        return indent.decode()

    def before(self, statement: ast.stmt, line: str) -> list[Edit]:
        at = self._starts[statement.lineno - 1]
        return self.edit(at, at, f"{self._indent(statement)}{line}\n")

    def after(self, statement: ast.stmt, line: str) -> list[Edit]:
        last = statement.end_lineno or 0
        at = self._starts[last - 1] + len(self._line(last))
        return self.edit(at, at, f"\n{self._indent(statement)}{line}")

    def remove(self, statement: ast.stmt) -> list[Edit]:
        last = statement.end_lineno or 0
        others = [it for it in self.block(statement) if it is not statement]
        if not others or any(statement.lineno <= it.lineno <= last for it in others):
            return self.replace(statement, "pass")
        self._indent(statement)
        return self.edit(self._starts[statement.lineno - 1], self._starts[last], "")

    def put_under(self, first: ast.stmt, last: ast.stmt, head: str) -> list[Edit]:
        edits, indent = self.before(first, head), self._indent(first)
        step = "\t" if re.search(rb"[\r\n]\t", self.bytes) and " " not in indent else "    "
        texts = [*self.nodes(ast.Constant), *self.nodes(ast.JoinedStr)]
        for line in range(first.lineno, (last.end_lineno or 0) + 1):
            in_string = any(it.lineno < line <= (it.end_lineno or 0) for it in texts)
            if self._line(line).startswith(indent.encode()) and self._line(line).strip():
                at = self._starts[line - 1] + len(indent)
                edits += [] if in_string else self.edit(at, at, step)
        return edits

    def last_import(self) -> ast.stmt:
        """Of those at the top of the file."""
        body, kinds = self.tree.body, (ast.Import, ast.ImportFrom)
        start = next((i for i, it in enumerate(body) if isinstance(it, kinds)), len(body))
        end = next((i for i in range(start, len(body)) if not isinstance(body[i], kinds)), 0)
        return only(body[start:end][-1:])

    def import_of(self, module: str, name: str = "") -> list[Edit]:
        """Nothing if the file has that import."""
        for node in self.tree.body:
            if isinstance(node, ast.ImportFrom) and name and node.module == module:
                if any(it.name == name and not it.asname for it in node.names):
                    return []
            elif isinstance(node, ast.Import) and not name:
                names = [f"{it.name}." for it in node.names if not it.asname]
                if any(it.startswith(f"{module}.") for it in names):
                    return []
        line = f"from {module} import {name}" if name else f"import {module}"
        return self.after(self.last_import(), line)


@functools.cache
def file_of(path: str) -> File:
    try:
        return File(path)
    except (OSError, SyntaxError, ValueError) as error:
        raise NoEdit from error


def at(place: list[str | int] | None) -> tuple[File, ast.stmt]:
    """`place` is a file and a line."""
    if not place:
        raise NoEdit
    file = file_of(str(place[0]))
    return file, file.statement_at(int(place[1]))
