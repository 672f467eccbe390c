"""`run --trace` and `run --report`: watch a run, and write what was seen."""

from __future__ import annotations

import json
from pathlib import Path

from pipeline.diagnostics import Problem, RunError, SpecError
from pipeline.files import check_writable, replacing
from pipeline.ir.plan import all_steps
from pipeline.job import Job
from pipeline.report.runs import RunRecord
from pipeline.runtime.timeline import Recorder


class Recording:
    """Making one refuses a path that cannot be written, so that no run is wasted."""

    def __init__(self, trace: Path | None, report: Path | None) -> None:
        self.trace = trace
        self.report = report
        self.watcher = Recorder()
        for option, path in (("--trace", trace), ("--report", report)):
            try:
                if path is not None:
                    check_writable(path)
            except Problem as problem:
                raise SpecError(f"{option}: {problem.message}\n  help: {problem.help}") from None

    def write(self, job: Job, record: RunRecord) -> None:
        timeline, steps = self.watcher.take(), list(all_steps(job.plan.steps))
        events = [
            {"name": steps[span.step].operation.origin.name, "ph": "X", "pid": int(span.track.kind == "lane")}
            | {"tid": span.track.number, "ts": span.start * 1e6, "dur": span.seconds * 1e6}
            for span in timeline.spans
        ]
        try:
            if self.trace:
                with replacing(self.trace) as temporary:
                    temporary.write_text(json.dumps({"traceEvents": events}))
        except Problem as problem:
            raise RunError(f"{problem.message}\n  help: {problem.help}") from None
