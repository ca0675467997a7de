"""Lets a test's script import its libraries while another test has the GPU.

At the script's first line that isn't such an import, this asks for the turn and waits for it.
"""

import os
import sys


def is_installed(name):
    import importlib.machinery

    beside = [os.path.dirname(sys.argv[0]), *os.environ["PYTHONPATH"].split(":")]
    tests = [folder for folder in beside if "site-packages" not in folder]
    return not importlib.machinery.PathFinder.find_spec(name.partition(".")[0], tests)


def first_line_of_work(path):
    import ast

    with open(path) as file:
        tree = ast.parse(file.read())
    for statement in tree.body[ast.get_docstring(tree) is not None :]:
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        else:
            names = [statement.module] if isinstance(statement, ast.ImportFrom) else []
        if not names or not all(map(is_installed, names)):
            return statement.lineno
    return 0


def wait_in(folder):
    import time

    line = first_line_of_work(sys.argv[0])

    def on_line(frame, *_):
        if frame.f_lineno < line:
            return on_line
        sys.settrace(None)
        frame.f_trace = None
        open(f"{folder}/asked", "w").close()
        while not os.path.exists(f"{folder}/given"):
            time.sleep(0.005)
        return None

    sys.settrace(
        lambda frame, *_: None if frame.f_back else on_line(frame) if is_main(frame) else None
    )


def is_main(frame):
    return frame.f_globals.get("__name__") == "__main__"


if "TEST_TURN_FOLDER" in os.environ:
    wait_in(os.environ.pop("TEST_TURN_FOLDER"))
