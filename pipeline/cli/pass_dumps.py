"""`plan --dump-passes`: the graph and the kernels after each pass, as numbered files."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from pipeline.cli.side_files import check_replaceable
from pipeline.diagnostics import Problem, RunError
from pipeline.planner.draft import Draft
from pipeline.report.drafts import draft_text, kernels_text
from pipeline.support.files import replacing, write_errors

_MARK = "// pipeline plan --dump-passes"


class PassDump:
    """Each file is written as its pass ends, so a pass that fails leaves those of the passes before it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()

    def __call__(self, name: str, draft: Draft) -> None:
        number = next(self._numbers)
        try:
            if number == 0:
                self._remove_earlier_dump()
            for suffix, text in (("txt", draft_text(draft)), ("cl", kernels_text(draft))):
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
