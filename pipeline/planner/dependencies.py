"""What each task depends on and why, as the spec says it: before fusion and memory sharing."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.ir.graph import Task
from pipeline.planner.hazards import HOST_ORDER, VARIABLE, Hazard, Tracker, all_uses

_REASONS = {
    "read-after-write": "reads {}, which that wrote",
    "write-after-read": "overwrites {}, which that read",
    "write-after-write": "overwrites {}, which that wrote",
}


def task_dependencies(tasks: Sequence[Task]) -> list[dict[str, str]]:
    """For each task of one list, the reason for each task that it follows."""
    tracker = Tracker(exact=True)
    found = []
    for number, task in enumerate(tasks):
        touched = [use for operation in task.operations for use in all_uses(operation)]
        hazards = tracker.visit(number, touched)
        reasons = {tasks[earlier].name: _reason(hazards[earlier]) for earlier in sorted(hazards)}
        found.append(reasons | {name: "named in after" for name in task.after if name not in reasons})
    return found


def _reason(hazard: Hazard) -> str:
    name = hazard.on
    if name == HOST_ORDER:
        return "host steps keep their order"
    return _REASONS[hazard.kind].format(f'"{name.removeprefix(VARIABLE)}"')
