"""Packs a build made with the conda-forge toolchain, with the libraries that it needs.

manylinux.py BUILD TOOLCHAIN OUT
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from archive import files_in, pack

OPENED_AT_RUN_TIME = ["libunwind.so.8"]
BUILT_IN = ["cli11", "libabseil-static", "nlohmann_json"]
# The LGPL is a set of additions to this, and the GCC runtime's exception is too.
GPL = Path("/usr/share/common-licenses/GPL-3")


def patchelf(toolchain: Path, *arguments: str | Path) -> str:
    return subprocess.check_output([toolchain / "bin/patchelf", *arguments], text=True)


def stage(build: Path, toolchain: Path, folder: Path) -> list[str]:
    """Copies the build and the toolchain's libraries that it needs, and gives their names."""
    shutil.copytree(build / "gpuwatch-simgpu", folder / "gpuwatch-simgpu")
    (folder / "gpuwatch-libs").mkdir()
    # The compiler adds the toolchain's own folder to every search path.
    search_paths = {
        Path(shutil.copy(build / "gpuwatch", folder)): "$ORIGIN/../lib/gpuwatch-libs",
        Path(shutil.copy(build / "libgpuwatch.so", folder)): "$ORIGIN/gpuwatch-libs",
        **dict.fromkeys((folder / "gpuwatch-simgpu").iterdir(), ""),
    }
    wanted = list(OPENED_AT_RUN_TIME)
    for path, search_path in search_paths.items():
        patchelf(toolchain, "--remove-rpath", path)
        if search_path:
            patchelf(toolchain, "--force-rpath", "--set-rpath", search_path, path)
        wanted += patchelf(toolchain, "--print-needed", path).split()
    bundled: list[str] = []
    while wanted:
        name = wanted.pop()
        # glibc's own are in the sysroot, not here.
        if name not in bundled and (toolchain / "lib" / name).exists():
            bundled.append(name)
            copy = Path(shutil.copy(toolchain / "lib" / name, folder / "gpuwatch-libs"))
            patchelf(toolchain, "--force-rpath", "--set-rpath", "$ORIGIN", copy)
            wanted += patchelf(toolchain, "--print-needed", copy).split()
    return bundled


def licences_of(libraries: list[str], toolchain: Path) -> dict[str, bytes]:
    files = {f"lib/{name}" for name in libraries}
    records = (json.loads(path.read_text()) for path in sorted(toolchain.glob("conda-meta/*.json")))
    packages: list[dict[str, Any]] = [
        record for record in records if record["name"] in BUILT_IN or files & set(record["files"])
    ]
    licences = {"gcc/GPL-3": GPL.read_bytes(), "elfutils/GPL-3": GPL.read_bytes()}
    exception = next(toolchain.glob("share/licenses/*/RUNTIME.LIBRARY.EXCEPTION"))
    licences[f"gcc/{exception.name}"] = exception.read_bytes()
    for package in packages:
        folder = Path(package["extracted_package_dir"], "info/licenses")
        if not (texts := files_in(folder, f"{package['name']}/")):
            sys.exit(f"{folder} has no licence; delete {toolchain} to have it installed again")
        licences |= texts
    builds = "".join("{name} {version} {build}\n".format(**package) for package in packages)
    return licences | {"packages.txt": builds.encode()}


def main(build: Path, toolchain: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        bundled = stage(build, toolchain, Path(temporary))
        licences = licences_of(bundled, toolchain)
        print(pack(Path(temporary), out, "manylinux_2_28_x86_64", licences))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
