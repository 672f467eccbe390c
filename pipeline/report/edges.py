"""Why one step follows another."""

from __future__ import annotations

from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.plan import Plan, Step, all_steps
from pipeline.ir.usage import Use, uses, variables_read
from pipeline.report.wording import Wording


class Reason(NamedTuple):
    text: str
    carries: str = ""  # the user's buffers or variables that flow along the edge
    is_data: bool = False


class Edges:
    def __init__(self, plan: Plan, wording: Wording) -> None:
        self.steps = list(all_steps(plan.steps))
        self._slot_of = plan.slot_of
        self._wording = wording
        self._uses = [[] if isinstance(step.operation, op.Loop) else uses(step.operation) for step in self.steps]
        self._setters = _variable_setters(self.steps)

    def before(self, step: Step) -> list[int]:
        """The earlier steps that it waits for, and those that set the host variables that it needs."""
        return sorted({wait for wait in step.waits if wait < step.number} | self._setters[step.number].keys())

    def from_last_pass(self, step: Step) -> list[int]:
        """The steps of the pass before that it waits for."""
        return sorted({wait for wait in (*step.waits, *step.later_waits) if wait > step.number})

    def reason(self, earlier: int, later: int) -> Reason:
        names, first, second = self._wording.buffers, self.steps[earlier].operation, self.steps[later].operation
        pairs = [
            (old, new)
            for new in self._uses[later]
            for old in self._uses[earlier]
            if (old.writes or new.writes) and self._share_bytes(old, new)
        ]
        same = [(old, new) for old, new in pairs if old.buffer == new.buffer]
        if flowing := [new.buffer for old, new in same if old.writes and new.reads]:
            own = [name for name in flowing if self._wording.is_declared(name)]
            return Reason(f"needs {names(flowing)}", names(own, 3) if own else "", is_data=True)
        if variable := self._setters[later].get(earlier):
            if self._wording.variable_role(variable) == "when":
                return Reason("needs its condition", is_data=True)
            text = self._wording.variable(variable)
            return Reason(f"needs {text}", text, is_data=True)
        if same:
            verb = "swaps" if isinstance(second, op.Swap) else "overwrites"
            return Reason(f"{verb} {names(new.buffer for _, new in same)}")
        if pairs:
            return Reason(f"reuses the memory of {names(old.buffer for old, _ in pairs)}")
        if set(first.origin.within) & set(second.origin.after):
            return Reason("named in after")
        if isinstance(first, op.HostCall) and isinstance(second, op.HostCall):
            return Reason("python tasks keep their order")
        return Reason("keeps the order")

    def _share_bytes(self, old: Use, new: Use) -> bool:
        return self._slot_of[old.buffer] == self._slot_of[new.buffer] and old.start < new.stop and new.start < old.stop


def _variable_setters(steps: list[Step]) -> list[dict[int, str]]:
    """For each step, the latest `let` of each variable that it reads. No event orders these: the host does."""
    latest: dict[str, int] = {}
    found = []
    for step in steps:
        operation = step.operation
        read = () if isinstance(operation, op.Loop) or not latest else sorted(variables_read(operation))
        found.append({latest[name]: name for name in read if name in latest})
        if isinstance(operation, op.Let):
            latest |= {name: step.number for name, _ in operation.assignments}
    return found
