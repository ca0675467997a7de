"""Makes the other files importable, from the text that preload/start.cc carries.

It runs in every Python process of a trial, so it imports only what Python has loaded already.
"""

import sys

# start.cc sets these: each file's name and text, with a zero byte after each, and its own path.
SOURCES: bytes
LIBRARY: bytes

PACKAGE = "_gpuwatch_trial"
_parts = globals()["SOURCES"].decode().split("\0")
_texts = {
    f"{PACKAGE}.{name}".replace("/", "."): text for name, text in zip(_parts[0::2], _parts[1::2])
}


class Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        is_package = f"{name}.__init__" in _texts
        if not is_package and name not in _texts:
            return None
        return sys.modules["_frozen_importlib"].ModuleSpec(name, self, is_package=is_package)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"]
        # A report takes a frozen module's frames for Python's own, so it never blames these.
        exec(compile(_texts.get(name, ""), f"<frozen {name}>", "exec"), vars(module))


if sys.version_info >= (3, 9):  # noqa: UP036
    _package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    vars(_package).update(__path__=[], LIBRARY=globals()["LIBRARY"])
    sys.meta_path.append(Importer())  # type: ignore[arg-type]
    __import__(f"{PACKAGE}.main")
