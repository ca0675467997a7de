"""Packs a finished build as a wheel, laid out as ``make install`` lays it out.

The command is the C++ program itself. A Python launcher would start slowly, and would pass its own
signal dispositions and locale on to the watched command.
"""

from __future__ import annotations

import base64
import hashlib
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = re.findall(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[0]
NAME = f"libgpuwatch-{VERSION}"

# Every file in this folder goes into each wheel. The licence of anything embedded in the program
# that doesn't come from the conda-forge toolchain belongs here, in a folder of its own.
LICENCES = ROOT / "tools/wheel/licences"

METADATA = f"""\
Metadata-Version: 2.4
Name: libgpuwatch
Version: {VERSION}
Summary: Explains CUDA out-of-memory errors, and checks which GPUs a program uses
Requires-Python: >=3.9
Classifier: Environment :: GPU :: NVIDIA CUDA
Classifier: Framework :: IPython
Classifier: Framework :: Pytest
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Description-Content-Type: text/markdown
"""


def files_in(folder: Path, prefix: str = "") -> dict[str, bytes]:
    return {
        f"{prefix}{path.relative_to(folder)}": path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def metadata(licences: list[str]) -> bytes:
    readme = ROOT / "README.md"
    listed = "".join(f"License-File: {name}\n" for name in licences)
    return f"{METADATA}{listed}\n".encode() + (readme.read_bytes() if readme.exists() else b"")


def _record(files: dict[str, bytes]) -> str:
    def digest(data: bytes) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

    return "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items())


def pack(
    build: Path,
    out: Path,
    platform: str = "linux_x86_64",
    licences: dict[str, bytes] | None = None,
) -> Path:
    """Bundles whatever is in the build's gpuwatch-libs, whose licences the caller gives."""
    data, info, tag = f"{NAME}.data", f"{NAME}.dist-info", f"py3-none-{platform}"
    licences = {
        "LICENSE": (ROOT / "LICENSE").read_bytes(),
        **files_in(LICENCES),
        "d3/copyright": Path("/usr/share/doc/libjs-d3/copyright").read_bytes(),
        **(licences or {}),
    }
    files = {
        **files_in(ROOT / "tools/python/gpuwatch", "gpuwatch/"),
        # Not among the scripts: auditwheel must find its libraries at ../lib in the archive.
        f"{data}/data/bin/gpuwatch": (build / "gpuwatch").read_bytes(),
        f"{data}/data/lib/libgpuwatch.so": (build / "libgpuwatch.so").read_bytes(),
        **files_in(build / "gpuwatch-simgpu", f"{data}/data/lib/gpuwatch-simgpu/"),
        **files_in(build / "gpuwatch-libs", f"{data}/data/lib/gpuwatch-libs/"),
        **{f"{info}/licenses/{name}": text for name, text in licences.items()},
        f"{info}/METADATA": metadata(list(licences)),
        f"{info}/entry_points.txt": b"[pytest11]\ngpuwatch = gpuwatch.pytest_plugin\n",
        f"{info}/WHEEL": (
            f"Wheel-Version: 1.0\nGenerator: gpuwatch\nRoot-Is-Purelib: false\nTag: {tag}\n"
        ).encode(),
    }
    files[f"{info}/RECORD"] = f"{_record(files)}{info}/RECORD,,\n".encode()
    out.mkdir(parents=True, exist_ok=True)
    wheel = out / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.startswith(data) else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel
