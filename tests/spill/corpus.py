"""Runs each program of the reports and the threads under `run --spill`, on its simulated card.

Usage: corpus.py [NAME...]. A failing one must finish or meet the limit, and a healthy one must not
spill.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "fix")]

from corpus import SETS, header, install  # noqa: E402
from harness import GiB, Machine  # noqa: E402

LIMIT = "64GiB"  # the simulated GPU pins nothing


def outcome(program):
    wanted = header(program)
    with tempfile.TemporaryDirectory(prefix="gpuwatch-spill-") as folder:
        machine = Machine(Path(folder))
        command, env = install(program, machine.folder)
        options = ["--spill", "--spill-limit", LIMIT]
        result = machine.run(*command, options=options, spec=wanted["spec"], env=env)
        report = result.report()
    peak = sum(gpu["spill"]["peak_bytes"] for gpu in report["gpus"] if gpu["spill"])
    causes = ", ".join(finding["cause"] for finding in report["findings"])
    if "past its limit" in " ".join(result.stderr.split()):
        return True, "needs more than the limit"
    if result.status != 0 or report["ooms"]:
        return False, f"status {result.status}, {causes}: {result.stderr[-400:]}"
    return peak == 0 or wanted.get("expect") != "none", f"{peak / GiB:.1f} GiB; {causes}"


def main(names):
    programs = [
        path for name in ("reports", "threads") for path in sorted(SETS[name].glob("[a-z]*"))
    ]
    programs = [path for path in programs if path.stem in names or not names]
    # This one's failure is not for want of memory.
    programs = [path for path in programs if header(path).get("expect") != "fork-after-init"]
    failed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for program, (passed, words) in zip(programs, pool.map(outcome, programs)):
            expected = header(program).get("expect", "")
            print(
                f"{'ok' if passed else 'FAILED'} {program.stem} ({expected}): {words}", flush=True
            )
            failed += not passed
    print(f"{len(programs) - failed} of {len(programs)} went as they should.")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
