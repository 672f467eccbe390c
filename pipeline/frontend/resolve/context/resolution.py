"""What a spec shares with all the specs that it uses, while it is resolved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from pipeline.expr.values import Kind
from pipeline.frontend.resolve.context.budget import Budget
from pipeline.frontend.resolve.context.devices import DeviceTargets
from pipeline.frontend.resolve.context.draft import GraphDraft
from pipeline.frontend.resolve.context.findings import SpecFindings
from pipeline.frontend.resolve.context.spec_files import SpecFiles
from pipeline.frontend.resolve.request import ArgumentVerdict, Request

if TYPE_CHECKING:
    from pipeline.frontend.resolve.context.scope import Scope
    from pipeline.frontend.resolve.context.step_calls import LoweredStep, StepCall
    from pipeline.frontend.resolve.tasks.kernel_checks import LaunchCheck

T = TypeVar("T")


class Resolution:
    def __init__(self, request: Request, loop_kinds: Mapping[tuple[str, str], Kind] | None = None) -> None:
        self.request = request
        self.loop_kinds = dict(loop_kinds or {})  # by loop and variable, where a pass ends wider than it began
        self.findings = SpecFindings()
        self.budget = Budget()
        self.devices = DeviceTargets(request.machine, self.findings)
        self.files = SpecFiles(request.inline)
        self.draft = GraphDraft()
        self.launch_checks: dict[str, LaunchCheck] = {}  # by task
        self.lower_step: Callable[[Scope, StepCall], LoweredStep] | None = None  # set by whoever lowers tasks
        self.coverage: list[ArgumentVerdict] = []


def to_fixed_point(request: Request, work: Callable[[Resolution], T]) -> T:
    """A loop that makes a float of an integer variable was lowered on a wrong premise, so the work is done again."""
    assumed: dict[tuple[str, str], Kind] = {}
    while True:
        resolution = Resolution(request, assumed)
        result = work(resolution)
        if resolution.loop_kinds == assumed:
            return result
        assumed = resolution.loop_kinds
