"""What each task depends on and why, as the spec says it: before fusion and memory sharing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pipeline.ir.graph import Task
from pipeline.ir.usage import variables_written
from pipeline.planner.analysis.hazards import HOST_ORDER, Hazard, HazardTracker, all_uses, variable_key
from pipeline.report.wording import Wording

_REASONS = {
    "read-after-write": "reads {}, which that wrote",
    "write-after-read": "overwrites {}, which that read",
    "write-after-write": "overwrites {}, which that wrote",
}


def task_dependencies(tasks: Sequence[Task], words: Wording) -> list[dict[str, str]]:
    """For each task of one list, the reason for each task that it follows."""
    tracker = HazardTracker(exact=True)
    variables: dict[str, str] = {}
    found = []
    for number, task in enumerate(tasks):
        variables |= {variable_key(name): name for step in task.operations for name in variables_written(step)}
        hazards = tracker.visit(number, [use for operation in task.operations for use in all_uses(operation)])
        reasons = {tasks[earlier].name: _reason(hazards[earlier], variables, words) for earlier in sorted(hazards)}
        found.append(reasons | {name: "named in after" for name in task.after if name not in reasons})
    return found


def _reason(hazard: Hazard, variables: Mapping[str, str], words: Wording) -> str:
    if hazard.on == HOST_ORDER:
        return "host steps keep their order"
    if hazard.on in variables:
        name = variables[hazard.on]
        subject = words.variable(name) if words.variable_role(name) else f'"{name}"'
    else:
        subject = f'"{hazard.on}"' if words.is_declared(hazard.on) else words.buffer(hazard.on)
    return _REASONS[hazard.kind].format(subject)
