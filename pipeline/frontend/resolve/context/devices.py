"""The devices that a spec names, each looked for when it is first needed."""

from __future__ import annotations

from pipeline.diagnostics import Place, Problem
from pipeline.frontend.resolve.context.findings import SpecFindings
from pipeline.frontend.resolve.request import Machine
from pipeline.ir.target import DeviceFilter, Target


class DeviceTargets:
    def __init__(self, machine: Machine | None, findings: SpecFindings) -> None:
        self.filters: dict[str, tuple[DeviceFilter, Place]] = {}
        self._targets: dict[str, Target] = {}
        self._machine = machine
        self._findings = findings

    def target(self, device: str) -> Target | None:
        if self._machine is None or device not in self.filters:
            return None
        if device not in self._targets:
            wanted, place = self.filters[device]
            try:
                self._targets[device] = self._machine.target(device, wanted)
            except Problem as problem:
                self._findings.report(problem, place, always=True)
                del self.filters[device]
        return self._targets.get(device)
