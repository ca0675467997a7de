"""Finds what the program lets its user set: its parser's options, and its files of settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .patching import around
from .source import in_package, is_users, outwards

_LAUNCHERS = ("torch.distributed", "accelerate.commands", "deepspeed")
_ENDINGS = (".yaml", ".yml", ".json", ".toml")
_MOST_FILES = 32

found: dict[str, Any] = {
    "options": {},
    "settings": [],
    "script": "",
    "arguments": [],
    "options_go_first": False,
}
listeners: list[Callable[[], None]] = []


def _add(name: str, flags: list[str], value: object, takes_value: bool, **more: Any) -> None:
    if flags and (value is None or type(value) in (bool, int, str)):
        choices = more["choices"] if isinstance(more["choices"], (list, tuple, set, dict)) else ()
        trainers = getattr(sys.modules.get("transformers.training_args"), "TrainingArguments", None)
        found["options"][name] = {
            "is_trainers": name in getattr(trainers, "__dataclass_fields__", ()),
            "name": name,
            "flags": flags,
            "value": value,
            "takes_value": takes_value,
            "goes_first": more["first"],
            "choices": [it for it in choices if isinstance(it, str)],
            "help": more["help"] if isinstance(more["help"], str) else "",
        }


def _parsed(options_go_first: bool) -> None:
    found["script"], *found["arguments"] = sys.argv or [""]
    found["options_go_first"] |= options_go_first or "--" in sys.argv
    for listener in listeners:
        listener()


def follow_argparse(argparse: Any) -> None:
    @around(argparse, "ArgumentParser.parse_known_args")
    def _(parse: Any, /, parser: Any, args: Any = None, namespace: Any = None) -> Any:
        values, rest = parse(parser, args, namespace)
        callers = list(outwards(sys._getframe()))
        frame = next((it for it in callers if it.f_globals is not vars(argparse)), callers[-1])
        is_launcher = str(frame.f_globals.get("__name__")).startswith(_LAUNCHERS)
        is_launcher |= in_package(frame.f_code.co_filename).startswith("torch/distributed/")
        # A list of the program's own making is not the command's.
        is_subcommand = callers[0].f_code.co_name == "__call__"
        may_be_empty = is_subcommand or not sys.argv[1:]
        of_command = args is None or (set(args) <= set(sys.argv) and (args or may_be_empty))
        if of_command and not is_launcher:
            # A subcommand's parser is given every word after the subcommand's name.
            goes_first = parser._subparsers is not None
            for action in parser._actions:
                if hasattr(values, action.dest) and action.dest not in found["options"]:
                    takes_value, value = action.nargs != 0, getattr(values, action.dest)
                    # A switch that would only set what is set already is of no use.
                    if takes_value or action.const != value:
                        more = {"choices": action.choices, "help": action.help, "first": goes_first}
                        _add(action.dest, action.option_strings, value, takes_value, **more)
            _parsed(any(action.nargs == argparse.REMAINDER for action in parser._actions))
        return values, rest


def follow_click(core: Any) -> None:
    @around(core, "Command.invoke")
    def _(invoke: Any, command: Any, context: Any) -> Any:
        for option in command.params:
            value = context.params.get(option.name)
            if option.param_type_name == "option" and not (option.is_flag and value):
                more = {"choices": getattr(option.type, "choices", ()), "help": option.help}
                more["first"] = hasattr(command, "commands")
                _add(option.name, option.opts, value, not option.is_flag, **more)
        _parsed(False)
        return invoke(command, context)


def _on_audit(event: str, facts: tuple[Any, ...]) -> None:
    if event == "open" and (prints := sys.modules.get(f"{__package__}.fingerprints")):
        getattr(prints, "follow_file", lambda *_: None)(*facts[:2])
    if event == "open" and facts[1] == "r" and str(facts[0]).endswith(_ENDINGS):
        path, known = os.path.abspath(str(facts[0])), found["settings"]
        if is_users(path) and path not in known and len(known) < _MOST_FILES:
            known.append(path)


def follow_files(_: object) -> None:
    sys.addaudithook(_on_audit)
