"""Makes real GPUs look like a SPEC, by holding all but the memory that it leaves free."""

import atexit
import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

UNITS = {"MiB": 1 << 20, "GiB": 1 << 30}
SIZE = r"([\d.]+)(MiB|GiB)"
HOLDER = Path(__file__).parent / "programs/holder.py"


def free_bytes(spec):
    """What each GPU of a SPEC has free, or None if real GPUs can't be made to match it."""
    cards, *terms = spec.split(",")
    match = re.fullmatch(rf"(?:(\d+)x)?{SIZE}", cards)
    if not match:
        return None
    count, amount, unit = match.groups()
    free = [int(float(amount) * UNITS[unit])] * int(count or 1)
    for term in terms:
        busy = re.fullmatch(rf"busy(\d+)={SIZE}", term)
        if not busy:
            return None
        free[int(busy[1])] -= int(float(busy[2]) * UNITS[busy[3]])
    return free


class Holder:
    """One process for the whole run: starting CUDA for each case would take minutes in all."""

    process = None

    def ask(self, request, env):
        if self.process is None:
            # Tests number GPUs as nvidia-smi does, and set the variables themselves.
            env = env | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process = subprocess.Popen([sys.executable, HOLDER], env=env, **pipes)
        try:
            print(request, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline().strip()
            if not answer:
                raise EOFError("the ballast process died")
        except BaseException:
            # The next case gets a new one, which owes no answer.
            self.stop()
            raise
        return answer

    def stop(self):
        process, self.process = self.process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


holder = Holder()
atexit.register(holder.stop)


@contextlib.contextmanager
def leaving(spec, env, skip):
    free = free_bytes(spec)
    if free is None:
        skip(f"only the simulated GPU can be {spec}")
    answer = holder.ask(" ".join(["leave", *map(str, free)]), env)
    try:
        if answer != "ready":
            skip(answer)
        yield
    finally:
        # A dead one holds nothing, and its error must not hide the Ctrl-C that ended it.
        with contextlib.suppress(BrokenPipeError, EOFError):
            holder.ask("release", env)


def disguise(spec, out):
    """Rewrites what NVML said, so that later reports see a smaller card and not a neighbour."""
    _, amount, unit = re.match(rf"(?:(\d+)x)?{SIZE}", spec).groups()
    size = int(float(amount) * UNITS[unit])
    for path in out.glob("*.notes"):
        notes = json.loads(path.read_text())
        for reading in [notes.get("at_oom"), notes.get("latest"), *notes["at_context"].values()]:
            for gpu in reading["gpus"] if reading else []:
                if gpu["tenants"] and gpu["total"] > size:
                    holder = max(gpu["tenants"], key=lambda tenant: tenant["bytes"])
                    hidden = max(min(holder["bytes"], gpu["total"] - size), 0)
                    holder["bytes"] -= hidden
                    gpu["total"] -= hidden
        path.write_text(json.dumps(notes))
