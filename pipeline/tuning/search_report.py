"""What a search found, as text and as JSON."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.report.diagnostics import printable
from pipeline.report.runs import counted, seconds_text
from pipeline.tuning.search import SearchResult, SearchRound

_VERSION = 1
_TIMES_SHOWN = 8


def stage_text(stage: SearchRound) -> str:
    shown = [
        label
        for rank, label in enumerate(stage.seconds)
        if rank < _TIMES_SHOWN or label == stage.winner or label.endswith(")")
    ]
    width = max(map(len, (*shown, *stage.rejected)), default=0)
    lines = [f"{stage.subject}:"]
    for label in shown:
        mark = "*" if label == stage.winner else " "
        lines.append(f"  {mark} {label:<{width}}  {seconds_text(stage.seconds[label]):>9}")
    if slower := len(stage.seconds) - len(shown):
        lines.append(f"    and {slower} slower")
    lines += [f"    {label:<{width}}  thrown out: it {reason}" for label, reason in stage.rejected.items()]
    if stage.untried:
        lines.append(f"    {counted(stage.untried, 'candidate')} not tried; raise --time-limit to try them all")
    return "\n".join(map(printable, lines))


def findings_text(findings: SearchResult) -> str:
    entry, before, after = findings.entry, findings.untuned_seconds, findings.tuned_seconds
    lines = [f"{name} = {value}" for name, value in entry.params.items()]
    lines += [f"{task}: local = {list(tuned.local)}" for task, tuned in entry.locals.items()]
    lines += [f"folding and fusing: {', '.join(entry.overrides)}"] if entry.overrides else []
    if after < before:
        result = f"{seconds_text(before)} untuned, {seconds_text(after)} tuned ({before / after:.2f}x)"
    else:
        result = f"nothing that was tried beats the spec as it is written ({seconds_text(before)})"
    return "\n".join([*lines, f"{result} on {findings.device}"])


def findings_json(findings: SearchResult, file: Path | None) -> dict[str, Any]:
    return {
        "version": _VERSION,
        "device": findings.device,
        "file": file and str(file),
        "params": dict(findings.entry.params),
        "locals": {task: list(tuned.local) for task, tuned in findings.entry.locals.items()},
        "overrides": list(findings.entry.overrides),
        "seconds": {"untuned": findings.untuned_seconds, "tuned": findings.tuned_seconds},
        "stages": [asdict(stage) for stage in findings.stages],
        "notes": findings.notes,
    }
