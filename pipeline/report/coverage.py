"""What `check` proved of each argument, as text and JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pipeline.frontend.resolve.request import ArgumentVerdict
from pipeline.report.diagnostics import printable, short_path


def coverage_text(verdicts: Sequence[ArgumentVerdict]) -> str:
    return "\n".join(
        printable(
            f"{short_path(each.location.file)}:{each.location.line}: {each.verdict}: "
            f'{each.argument} in task "{each.task}"' + ("" if each.verdict == "proved" else f": {each.reason}")
        )
        for each in verdicts
    )


def coverage_json(verdicts: Sequence[ArgumentVerdict]) -> list[dict[str, Any]]:
    return [
        {
            "task": each.task,
            "argument": each.argument,
            "verdict": each.verdict,
            "reason": each.reason,
            "file": short_path(each.location.file),
            "line": each.location.line,
        }
        for each in verdicts
    ]
