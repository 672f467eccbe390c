"""`run --trace` and `run --report`: watch a run, and write what was seen."""

from __future__ import annotations

import json
from pathlib import Path

from pipeline.diagnostics import Problem, RunError
from pipeline.engine.job import Job
from pipeline.expr.values import Late
from pipeline.files import replacing
from pipeline.report.figures import Figures
from pipeline.report.page import page_html
from pipeline.report.runs import RunRecord
from pipeline.report.traces import trace_json
from pipeline.runtime.profile.timeline import Recorder


class Recording:
    def __init__(self, trace: Path | None, report: Path | None) -> None:
        self.trace = trace
        self.report = report
        self.watcher = Recorder()

    def write(self, job: Job, record: RunRecord) -> None:
        figures = Figures(job.plan, self.watcher.take(), _pieces(job))
        if self.trace:
            _write(self.trace, json.dumps(trace_json(figures), separators=(",", ":")))
        if self.report:
            _write(self.report, page_html(figures, record))


def _pieces(job: Job) -> dict[int, int]:
    """How many commands each launch of a fixed range takes: an awkward one has a body and a tail."""
    pieces = {}
    for number, bound in job.executor.launches.items():
        launched = bound.launch.range
        is_fixed = not any(isinstance(size, Late) for size in (*(launched.sizes or ()), *(launched.offset or ())))
        if bound.launch.kernel.splittable and launched.local is None and is_fixed:
            pieces[number] = max(1, len(bound.pieces(launched)))
    return pieces


def _write(path: Path, text: str) -> None:
    try:
        with replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    except Problem as problem:
        raise RunError(f"{problem.message}\n  help: {problem.help}") from None
