"""Changes of the command's own options."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from typing import Any

from .request import CHANGES_RESULTS, ROUNDING, SAME, attempt, command, facts, parser, propose
from .texts import Edit, NoEdit

# A name only chooses what to try first, and with which effect to expect. The trial decides.
_HINTS = [
    (SAME, r"(grad|activ|use).{0,12}(checkpoint|ckpt)|checkpoint(ing|.activ)|recomput"),
    (ROUNDING, r"\b(amp|autocast|half|mixed.precision|fp16|bf16)\b"),
    (CHANGES_RESULTS, r"offload|til(e|ing)|slic|mem(ory)?\b|vram|[48].?bit|flash|xformers|sdpa"),
]
_16_BITS = ["bf16", "bfloat16", "bf16-mixed", "fp16", "float16", "half", "16-mixed", "16"]
_MOST_UNHINTED = 4


def offset_of(index: int) -> int:
    return sum(len(os.fsencode(word)) + 1 for word in command[:index])


def in_word(index: int, start: int, text: str) -> list[Edit]:
    """Replaces a word of the command from one of its characters on."""
    begin = offset_of(index) + len(os.fsencode(command[index][:start]))
    return [Edit("", begin, offset_of(index + 1) - 1, text.encode())]


def first_argument() -> int:
    """Where the words that the parser read begin. A script may have made them up itself."""
    first = len(command) - len(parser.arguments)
    if first < 1 or command[first:] != parser.arguments or "-c" in command[1:2]:
        raise NoEdit
    return first


def _in_script() -> tuple[str, re.Match[bytes]]:
    """The arguments on the one line of a shell script that starts the program."""
    name = re.escape(os.fsencode(os.path.basename(parser.script)))
    word = rb"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\[^\n]|[^\s"'\\|&;<>()#])+"""
    line = rb"""(?m)^[^#\n]*?[\s/]%s["']?((?:(?:[ \t]|\\\n)+(?![12]>)%s)*)""" % (name, word)
    for path in (os.path.abspath(it) for it in command if it.endswith(".sh") and name):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if len(matches := list(re.finditer(line, file.read()))) == 1:
                return path, matches[0]
    raise NoEdit


def _set_in_script(option: Any, words: list[str]) -> list[Edit]:
    """Where it isn't given as a plain number, it is added at the end, since the last one counts."""
    path, line = _in_script()
    flags = b"|".join(re.escape(flag.encode()) for flag in option["flags"])
    if given := [*re.finditer(rb"\s(?:%s)[ =]+(\d+)(?!\S)" % flags, line[1])][-1:]:
        begin, end = (line.start(1) + it for it in given[0].span(1))
        return [Edit(path, begin, end, words[-1].encode())]
    at = line.start(1) if option["goes_first"] or parser.options_go_first else line.end()
    return [Edit(path, at, at, f" {shlex.join(words)}".encode())]


def usable_options() -> dict[str, Any]:
    for find in first_argument, _in_script:
        with attempt:
            find()
            return dict(parser.options)
    return {}


def set_option(option: Any, value: str) -> list[Edit]:
    words = [max(option["flags"], key=lambda flag: flag.startswith("--"))]
    words += [value] * option["takes_value"]
    with attempt:
        return _set_in_script(option, words)
    first = first_argument()
    for index in reversed(range(first, len(command)) if option["takes_value"] else ()):
        word = command[index]
        if word in option["flags"] and not "".join(command[index + 1 :][:1] or "-").startswith("-"):
            return in_word(index + 1, 0, value)
        if word.partition("=")[0] in option["flags"] and "=" in word:
            return in_word(index, word.index("=") + 1, value)
    at = offset_of(first if option["goes_first"] or parser.options_go_first else len(command))
    return [Edit("", at, at, os.fsencode("".join(f"{word}\0" for word in words)))]


def _for_keywords(options: dict[str, Any]) -> set[str]:
    """Advice that sets keywords, where the program takes each of them as an option."""
    covered: set[str] = set()
    for wish in facts.wishes:
        values = dict(wish["keywords"])
        covered.update(values)
        if all(name in options for name in values):
            edits = []
            for name, value in values.items():
                is_mapping = value.startswith("{")
                word = value.replace("False", "false") if is_mapping else value.strip('"')
                edits += set_option(options[name], word.replace("torch.", ""))
            propose(**wish["change"], edits=edits)
    return covered


def _suits_card(words: str) -> bool:
    return facts.has_bfloat16 or not re.search("bf16|bfloat16", words)


def propose_options() -> None:
    options = usable_options()
    covered = _for_keywords(options)
    # Trainer's many options are known by what they do, so none is tried for its name.
    if "dataloader_drop_last" in options:
        options = {name: option for name, option in options.items() if not option["is_trainers"]}
    unhinted = []
    for name, option in options.items():
        flag = option["flags"][-1]
        words = re.sub("[-_]", " ", f"{name} {flag} {option['help']}".lower())
        half = [it for it in _16_BITS if it in option["choices"] and _suits_card(it)]
        if name in covered:
            continue
        if half and option["value"] not in _16_BITS:
            propose(f"{flag} {half[0]}", ROUNDING, set_option(option, half[0]), kind="switch")
        elif (option["value"] is False or not option["takes_value"]) and _suits_card(name):
            effect = next((it for it, hint in _HINTS if re.search(hint, words)), "")
            if effect:
                propose(flag, effect, set_option(option, "True"), kind="switch")
            else:
                unhinted.append(option)
    for option in unhinted if len(unhinted) <= _MOST_UNHINTED else ():
        propose(option["flags"][-1], CHANGES_RESULTS, set_option(option, "True"), kind="switch")
