"""The files that a run leaves. Each is whole after every test, since a run may be killed."""

import collections
import json
import time
import zipfile
import zlib

FILES = ["results.json", "answers.json", "call-order.json", "failures.zip"]
OUTCOMES = ["passed", "failed", "skipped", "not run"]
LONGEST_DETAIL = 20_000
# Twice over it is still under 16 MiB, a size that is easy to bring back from a rented machine.
ARCHIVE_BYTES = 7 << 20
LARGEST_ARCHIVED_FILE = 256 << 20


class Results:
    def __init__(self, folder, machine):
        self.folder, self.machine = folder, machine
        self.simulated = machine["ran_on"] != "hardware"
        gpus = ", ".join(gpu["name"] for gpu in machine["gpus"])
        self.where = "on a simulated GPU, NOT on hardware" if self.simulated else f"on {gpus}"
        self.tests, self.answers = {}, {}
        self.started = time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            self.path(name).unlink(missing_ok=True)

    def path(self, name):
        return self.folder / (f"simulated-{name}" if self.simulated else name)

    def save(self, name, contents):
        partial = self.path(f"{name}.partial")
        partial.write_text(json.dumps(self.machine | contents, indent=1) + "\n")
        partial.replace(self.path(name))

    def counts(self):
        counted = collections.Counter(test["outcome"] for test in self.tests.values())
        return {outcome: counted[outcome] for outcome in OUTCOMES}

    def summary(self):
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self.counts().items())
        return f"{counts} {self.where}; see {self.path('results.json')}"

    def save_tests(self):
        seconds = round(time.monotonic() - self.started)
        self.save(
            "results.json", {"seconds": seconds, "counts": self.counts(), "tests": self.tests}
        )

    def expect(self, names):
        self.tests = {name: {"outcome": "not run"} for name in names} | self.tests
        self.save_tests()

    def record(self, name, outcome, seconds=0, detail=""):
        if self.tests.get(name, {}).get("outcome") != "failed":
            detail = detail[:LONGEST_DETAIL]
            self.tests[name] = {"outcome": outcome, "seconds": round(seconds, 1), "detail": detail}
            self.save_tests()

    def answer(self, question, value):
        if question == "call_order":
            self.save("call-order.json", {"programs": value})
        else:
            self.answers[question] = value
            self.save("answers.json", {"answers": self.answers})

    def keep(self, folder):
        """Archives a failed test's scripts and captures, for `gpuwatch report` to read later."""
        path = self.path("failures.zip")
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in [*folder.glob("*.py"), *folder.glob("out*/*.gpuwatch*")]:
                if archive.fp.tell() > ARCHIVE_BYTES:
                    return
                if file.is_file() and compresses_enough(file):
                    archive.write(file, file.relative_to(folder.parent))


def compresses_enough(file):
    size = file.stat().st_size
    return size <= ARCHIVE_BYTES or (
        size <= LARGEST_ARCHIVED_FILE and len(zlib.compress(file.read_bytes(), 1)) <= ARCHIVE_BYTES
    )
