"""Lower library steps by themselves, for buffers of other shapes than their spec gave them."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.diagnostics import Problem, SpecError
from pipeline.frontend.resolve.compute.requirements import check_requirements, check_results
from pipeline.frontend.resolve.context.draft import GraphDraft
from pipeline.frontend.resolve.context.resolution import Resolution
from pipeline.frontend.resolve.context.scope import Caller
from pipeline.frontend.resolve.declarations import close_scope, open_scope
from pipeline.frontend.resolve.request import NominalMachine, Request
from pipeline.frontend.resolve.tasks.lowering import lower_step, lower_tasks, operations_of
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.ir import operations as op
from pipeline.ir.rewrite import renamed
from pipeline.ir.target import DeviceFilter, Target
from pipeline.ir.views import View


class _KnownDevices(NominalMachine):
    def __init__(self, targets: Mapping[str, Target]) -> None:
        self._targets = targets

    def target(self, name: str, wanted: DeviceFilter) -> Target:
        return self._targets[name]


class LoneSteps:
    """`draft` gathers the buffers, programs, data, constants and checks of all the steps that it lowers."""

    def __init__(self, targets: Mapping[str, Target]) -> None:
        self._resolution = Resolution(Request(machine=_KnownDevices(targets)))
        self._resolution.lower_step = lower_step
        self.draft = self._resolution.draft = GraphDraft(mark="_")

    def lower(self, use: op.StepUse, wanted: tuple[str, ...] = ()) -> tuple[list[op.Operation], dict[str, View]]:
        """The operations that give `use.outputs`, and the step's own buffers for the outputs that are `wanted` besides.

        Each view must be contiguous and start its buffer. Raises SpecError.
        """
        resolution, origin = self._resolution, use.origin
        resolution.devices.filters.setdefault(origin.device, (DeviceFilter(), origin.place))
        prefix = f"{self.draft.unique_name(f'{origin.name}/tile')}/"
        inputs = dict(use.inputs)
        caller = Caller(prefix, use.notes, use.chain, origin.device, dict(use.params), inputs)
        try:
            scope = open_scope(resolution, resolution.files.load(use.spec), caller)
            required = check_requirements(scope, origin, scope.place)
            tasks = lower_tasks(scope, scope.spec.tasks, scope.place / "tasks", origin)
            body = [*operations_of(tasks), *check_results(scope, origin, scope.place)]
            starts = close_scope(scope, origin, skip=inputs)
        except Problem as problem:
            raise SpecError([problem.at(origin.place)]) from None
        if errors := [found for found in resolution.findings.diagnostics if found.severity == "error"]:
            raise SpecError(errors)
        names = {view_of(scope, name).buffer: view.buffer for name, view in (*use.inputs, *use.outputs)}
        own = {name: view_of(scope, name) for name in wanted}
        for name in names:
            del self.draft.buffers[name]
        return [renamed(operation, names) for operation in (*required, *starts, *body)], own
