"""`run --trace` and `run --report`: watch a run, and write what was seen."""

from __future__ import annotations

import json
from pathlib import Path

from pipeline.diagnostics import Problem, RunError
from pipeline.engine.effort import DeviceWork
from pipeline.engine.job import Job
from pipeline.report.profiles.figures import Figures
from pipeline.report.profiles.page import page_html
from pipeline.report.profiles.stages import stages_page, stages_trace
from pipeline.report.profiles.traces import trace_json
from pipeline.report.runs import RunRecord
from pipeline.runtime.profile.timeline import Recorder
from pipeline.support.files import replacing


class Recording:
    def __init__(self, trace: Path | None, report: Path | None) -> None:
        self.trace = trace
        self.report = report
        self.watcher = Recorder()

    def write(self, job: Job, record: RunRecord) -> None:
        pieces = {number: geometry.commands for number, geometry in job.plan.geometry.items()}
        figures = Figures(job.plan, self.watcher.take(), pieces)
        if self.trace:
            _write(self.trace, json.dumps(trace_json(figures), separators=(",", ":")))
        if self.report:
            _write(self.report, page_html(figures, record))


def write_stages(trace: Path | None, report: Path | None, name: str, summary: str, effort: DeviceWork) -> None:
    """For a batch or a tiled run, whose rate hangs on its stages more than on any one kernel."""
    if trace:
        _write(trace, json.dumps(stages_trace(effort.spans, effort.stages), separators=(",", ":")))
    if report:
        _write(report, stages_page(name, summary, effort.spans, effort.stages))


def _write(path: Path, text: str) -> None:
    try:
        with replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    except Problem as problem:
        raise RunError(f"{problem.message}\n  help: {problem.help}") from None
