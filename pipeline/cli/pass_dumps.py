"""`plan --dump-passes`: the graph and the kernels after each pass, as numbered files."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from pipeline.cli.side_files import check_replaceable
from pipeline.diagnostics import Problem, RunError
from pipeline.ir.batch import Batch
from pipeline.ir.plan import Plan
from pipeline.planner import Options
from pipeline.planner.draft import Draft
from pipeline.planner.passes import finish_plan, hoist
from pipeline.planner.schedule.geometry import nominal_limits
from pipeline.report.drafts import draft_text, geometry_text, hoisted_text, kernels_text
from pipeline.support.files import replacing, write_errors

_MARK = "// pipeline plan --dump-passes"


class PassDump:
    """Each file is written as its pass ends, so a pass that fails leaves those of the passes before it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()

    def __call__(self, name: str, draft: Draft) -> None:
        self._dump(name, txt=draft_text(draft), cl=kernels_text(draft))

    def beyond_planning(self, plan: Plan, options: Options, batch: Batch | None) -> None:
        """Show the passes before and after `make_plan`, as far as that can be done with nothing built."""
        self._dump("size_launches", txt=geometry_text(*finish_plan(plan, nominal_limits(plan))))
        if batch:
            self._dump("hoist", txt=hoisted_text(hoist(plan.source, options, batch.inputs, batch.carried)))

    def _dump(self, name: str, **texts: str) -> None:
        number = next(self._numbers)
        try:
            if number == 0:
                self._remove_earlier_dump()
            for suffix, text in texts.items():
                if text:
                    self._write(self._folder / f"{number:02}-{name}.{suffix}", text)
        except Problem as problem:
            raise RunError(f"--dump-passes: {problem.message}\n  help: {problem.help}") from None

    def _remove_earlier_dump(self) -> None:
        """Other switches run other passes, whose files would stand among the new ones."""
        for suffix in ("txt", "cl"):
            for path in self._folder.glob(f"[0-9][0-9]-*.{suffix}"):
                with write_errors(path):
                    if path.is_file() and path.read_bytes().startswith(_MARK.encode()):
                        path.unlink()

    @staticmethod
    def _write(path: Path, text: str) -> None:
        check_replaceable("--dump-passes", path, "a dump of a pass", _MARK.encode())
        with replacing(path) as temporary:
            temporary.write_text(f"{_MARK}\n{text}", encoding="utf-8", errors="backslashreplace")
