"""Compare a measurement with one that `pipeline bench --json` printed earlier."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.diagnostics import Location, Problem, SpecError, listing, those_of
from pipeline.report.runs import seconds_text
from pipeline.support.files import read_text

VERSION = 1
_RENEW = "make a new one with `pipeline bench SPEC --json > FILE`"


class TaskRow(NamedTuple):
    """What a comparison needs of one row of a measurement."""

    name: str
    kind: str
    seconds: float
    folded: bool = False
    covers: Sequence[str] = ()


@dataclass(frozen=True)
class Baseline:
    file: Path
    spec: str
    outputs: set[str]
    devices: dict[str, str]
    settings: dict[str, Any]
    seconds: float
    tasks: Sequence[TaskRow]


@dataclass(frozen=True)
class Comparison:
    baseline_seconds: float
    ratio: float
    tolerance: float
    culprits: list[str]  # the tasks that have lost the most time

    @property
    def is_slower(self) -> bool:
        return self.ratio > 1 + self.tolerance


def parse_tolerance(text: str) -> float:
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = math.nan
    if not 0 <= fraction < math.inf:
        raise SpecError(f'--tolerance is "{text}"\n  help: give a percentage such as 10%, or a fraction such as 0.1')
    return fraction


def read_baseline(file: Path) -> Baseline:
    try:
        data = json.loads(read_text(file))
        if data["version"] != VERSION:
            message = f"the baseline has version {data['version']!r}, but this release reads version {VERSION}"
            raise _error(file, "baseline-version", message, _RENEW)
        return Baseline(
            file,
            str(data["spec"]),
            set(map(str, data["outputs"])),
            {name: str(device["name"]) for name, device in data["devices"].items()},
            dict(data["settings"]),
            _seconds(data["seconds"]["run"]["median"], least=1e-12),
            [_task_row(task) for task in data["tasks"]],
        )
    except OSError as error:
        raise _error(file, "baseline-file", f"cannot read the baseline: {error.strerror}", _RENEW) from None
    except (Problem, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        message = f"the baseline is not what `pipeline bench --json` prints ({cause})"
        raise _error(file, "baseline-file", message, _RENEW) from None


def _task_row(task: dict[str, Any]) -> TaskRow:
    """The first release's baselines have neither `folded` nor `covers`."""
    seconds, covers = _seconds(task["seconds"]["median"]), list(map(str, task.get("covers", ())))
    return TaskRow(str(task["name"]), str(task["kind"]), seconds, bool(task.get("folded")), covers)


def _seconds(value: Any, least: float = 0.0) -> float:
    if type(value) not in (int, float) or not least <= value < math.inf:
        raise ValueError(f"{value!r} is not a time")
    return float(value)


def check_comparable(baseline: Baseline, subject: dict[str, Any]) -> list[str]:
    """Raises SpecError for a baseline of another spec or device. Gives notes on what else differs."""
    if baseline.spec != subject["spec"]:
        message = f"the baseline is of {baseline.spec}, not of {subject['spec']}"
        raise _error(baseline.file, "baseline-mismatch", message, f"name this spec's baseline, or {_RENEW}")
    if baseline.outputs and baseline.outputs.isdisjoint(subject["outputs"]):
        message = f"the baseline is of another {baseline.spec}: {those_of('it', 'outputs', sorted(baseline.outputs))}"
        raise _error(baseline.file, "baseline-mismatch", message, f"name this spec's baseline, or {_RENEW}")
    devices = {name: device["name"] for name, device in subject["devices"].items()}
    if set(baseline.devices.values()) != set(devices.values()):
        then, now = (listing(dict.fromkeys(each.values())) for each in (baseline.devices, devices))
        message = f"the baseline was measured on {then}, not on {now}"
        raise _error(baseline.file, "baseline-mismatch", message, "keep one baseline a device, or choose with --device")
    settings = subject["settings"]
    return [
        f"{name} is {settings.get(name, 'absent')}, but was {baseline.settings.get(name, 'absent')} for the baseline"
        for name in dict.fromkeys([*baseline.settings, *settings])
        if settings.get(name) != baseline.settings.get(name)
    ]


def compare(baseline: Baseline, seconds: float, tasks: Sequence[TaskRow], tolerance: float) -> Comparison:
    """Only the whole run decides: the time of a short task is too noisy, and only helps to explain."""
    both = [*baseline.tasks, *tasks]
    then, now = _totals(baseline.tasks, both), _totals(tasks, both)
    lost = {label: taken - then.get(label, 0.0) for label, taken in now.items()}
    all_lost = sum(max(0.0, loss) for loss in lost.values())
    culprits = [
        f"{label} takes {seconds_text(now[label])}, and "
        + (f"took {seconds_text(then[label])}" if label in then else "is new")
        for label in sorted(lost, key=lost.__getitem__, reverse=True)[:3]
        if lost[label] > 0.1 * all_lost
    ]
    folded_then, folded_now = ({row.name for row in rows if row.folded} for rows in (baseline.tasks, tasks))
    culprits += [f"{loop} was folded, and is not now" for loop in sorted(folded_then - folded_now)]
    return Comparison(baseline.seconds, seconds / baseline.seconds, tolerance, culprits)


def _totals(rows: Sequence[TaskRow], both: Sequence[TaskRow]) -> dict[str, float]:
    """Seconds by label. What either measurement has folded or fused into one row is summed in the other too."""
    loops = sorted({row.name for row in both if row.folded}, key=len)
    fused = {task: row.name for row in both if not row.folded and len(row.covers) > 1 for task in row.covers}
    totals: dict[str, float] = {}
    for row in rows:
        loop = next((loop for loop in loops if f"{row.name}/".startswith(f"{loop}/")), None)
        name = fused.get(row.covers[0] if row.covers else row.name, row.name) if row.kind == "kernel" else row.name
        label = f"{loop} (loop)" if loop else f"{name} ({row.kind})"
        totals[label] = totals.get(label, 0.0) + row.seconds
    return totals


def _error(file: Path, code: str, message: str, remedy: str) -> SpecError:
    return SpecError([Problem(code, message, remedy).at(Location(str(file)))])
