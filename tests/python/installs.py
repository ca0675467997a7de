"""Installs gpuwatch in new virtual environments, as a user would."""

import subprocess
import sys
import sysconfig
import venv

import pytest
from harness import BUILD, ROOT

SOURCES = ROOT / "tools/wheel"


def pack(out):
    """A wheel of the existing build."""
    code = "import archive, pathlib, sys; print(archive.pack(*map(pathlib.Path, sys.argv[1:])))"
    words = [sys.executable, "-c", code, BUILD.absolute(), out]
    return subprocess.check_output(words, cwd=SOURCES, text=True).strip()


class Install:
    def __init__(self, prefix, *what):
        pytest.importorskip("pip")
        self.prefix = prefix
        self.python, self.gpuwatch = prefix / "bin/python", prefix / "bin/gpuwatch"
        venv.create(prefix, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", self.python, "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "--no-cache-dir", *what], check=True)
        # PyTorch and Jupyter are too large to install again.
        (packages,) = prefix.glob("lib/python*/site-packages")
        (packages / "tests.pth").write_text(sysconfig.get_path("purelib"))

    def path_first(self, machine):
        return {"PATH": f"{self.prefix / 'bin'}:{machine.env['PATH']}"}
