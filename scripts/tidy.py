"""Runs clang-tidy on each file that has not passed before with the same headers and settings.

Usage: tidy.py CACHE FILE... -- FLAG...
"""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def check(source: str, flags: list[str], cache: Path, version: str) -> bool:
    flags = [*flags, "-std=c17" if source.endswith(".c") else "-std=c++20"]
    headers = output("cc", "-MM", *(f for f in flags if not f.startswith("-W")), source)
    digest = hashlib.sha256(repr((version, flags)).encode())
    for name in [".clang-tidy", *headers.replace("\\\n", "").split()[1:]]:
        digest.update(name.encode() + Path(name).read_bytes())
    passed = cache / digest.hexdigest()
    if passed.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", source, "--", *flags], capture_output=True, text=True
    )
    if result.returncode == 0:
        passed.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    split = sys.argv.index("--")
    cache, sources, flags = Path(sys.argv[1]), sys.argv[2:split], sys.argv[split + 1 :]
    cache.mkdir(parents=True, exist_ok=True)
    version = output("clang-tidy", "--version")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(source, flags, cache, version), sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
