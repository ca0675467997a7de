"""``gpuwatch kernel install``, and with ``python -m`` the kernel that it installs."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import sys
import tempfile
from pathlib import Path

from ._library import Error, library_path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpuwatch kernel")
    actions = parser.add_subparsers(dest="action", required=True)
    install = actions.add_parser("install", help="add a watched Jupyter kernel for this Python")
    install.add_argument("--name", default="gpuwatch", help="by default, %(default)s")
    install.add_argument("--display-name", default="Python (gpuwatch)", help="as Jupyter lists it")
    place = install.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="for this user, which is the default")
    place.add_argument("--prefix", type=os.path.expanduser, help="under PREFIX/share/jupyter")
    place.add_argument(
        "--sys-prefix",
        action="store_const",
        dest="prefix",
        const=sys.prefix,
        help="in this Python's environment",
    )
    return parser


def _install(name: str, display_name: str, prefix: str | None) -> str:
    if not importlib.util.find_spec("ipykernel"):
        raise Error(
            f"gpuwatch: ipykernel is missing; run: {sys.executable} -m pip install ipykernel"
        )
    from jupyter_client.kernelspec import KernelSpecManager

    library_path()
    spec = {
        "argv": [sys.executable, "-m", "gpuwatch.kernel", "-f", "{connection_file}"],
        "display_name": display_name,
        "language": "python",
        "metadata": {"debugger": True},
    }
    with tempfile.TemporaryDirectory() as temporary:
        # A folder of its own, since the copy keeps the mode and a temporary one is private.
        folder = Path(temporary, "kernel")
        folder.mkdir()
        (folder / "kernel.json").write_text(json.dumps(spec, indent=1))
        try:
            return KernelSpecManager().install_kernel_spec(
                str(folder), name, user=not prefix, prefix=prefix
            )
        except (OSError, ValueError) as error:
            raise Error(f"gpuwatch: can't install the kernel: {error}") from None


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    try:
        folder = _install(options.name, options.display_name, options.prefix)
    except Error as error:
        sys.exit(str(error))
    print(f'Installed in {folder}. In Jupyter, choose the kernel "{options.display_name}".')


def _start(arguments: list[str]) -> None:
    # Not in the kernel's file, whose variables would replace the user's own preloads.
    preload = ":".join(filter(None, [library_path(), os.environ.get("LD_PRELOAD")]))
    words = [sys.executable, "-m", "ipykernel_launcher", "--ext=gpuwatch", *arguments]
    os.execve(sys.executable, words, {**os.environ, "LD_PRELOAD": preload})


if __name__ == "__main__":
    _start(sys.argv[1:])
