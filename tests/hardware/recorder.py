"""Passes each test's report to the results, in the process that started the run."""

from pathlib import Path


class Recorder:
    def __init__(self, results):
        self.results = results

    def pytest_collectreport(self, report):
        if not report.passed:
            self.results.record(report.nodeid, report.outcome, detail=report.longreprtext)

    def pytest_collection_finish(self, session):
        self.results.expect(item.nodeid for item in session.items)

    def pytest_xdist_node_collection_finished(self, ids):
        self.results.expect(ids)

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            for question, value in report.user_properties:
                self.results.answer(question, value)
        if report.when == "call" or not report.passed:
            detail = getattr(report, "detail", report.longreprtext)
            self.results.record(report.nodeid, report.outcome, report.duration, detail)
        if folder := getattr(report, "folder", ""):
            self.results.keep(Path(folder))
