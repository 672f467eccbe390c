"""Hold each of a user's launches against its kernel's body. `ir/footprints/mistakes/` has the analyses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Size, Value, is_list, items_of, multiply, substitute
from pipeline.frontend.resolve.code.readings import readings_of
from pipeline.frontend.resolve.context.samples import INNER, Sample
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.tasks.arguments import WrittenArgument
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.footprints import BoundLaunch, BoundMemory, KernelLaunch, mistakes_of
from pipeline.ir.footprints.launch import KernelMistake
from pipeline.ir.ranges import range_problems
from pipeline.ir.rewrite import with_values
from pipeline.ir.usage import host_values
from pipeline.support.dtypes import ElementType, Numeric, Struct


class LaunchCheck:
    """A mistake is told once, for the first pass that shows it."""

    def __init__(
        self,
        scope: Scope,
        launch: op.Launch,
        given: list[WrittenArgument | None],
        task: models.TaskTable,
        place: SpecPlace,
    ) -> None:
        self.launch = launch
        self.overruns: dict[str, Problem] = {}  # by storage, allowed or not
        self._scope, self._task, self._place = scope, task, place
        self._written = {entry.parameter.name: entry for entry in given if entry}
        self._told: set[tuple[str, str | None]] = set()
        self._may_not_run = bool(scope.findings.dormant)

    def check_sampled_passes(self) -> None:
        """Check the launch as it stands, and on each sampled pass that is sure to happen."""
        scope, launch = self._scope, self.launch
        late = any(isinstance(value, Late) for value in host_values(launch))
        passes = list(scope.flow.sure_passes())
        for sample in [{}, *(sample for sample in passes if late and sample)]:
            try:
                example = with_values(launch, partial(substitute, variables=sample)) if sample else launch
            except Problem:
                return  # already reported at the value itself
            assert isinstance(example, op.Launch)
            if problems := list(range_problems(example.range, launch.kernel)):
                for key, problem in problems:
                    scope.findings.report(scope.on_pass(problem, sample), self._at(key))
                return
            bound = _bound(scope, example, self._written, sample) if passes and not self._may_not_run else None
            mistakes = _on_every_reading(scope, launch, bound) if bound else []
            for mistake in mistakes:
                self._tell(mistake, sample)
            if any(mistake.severity == "error" for mistake in mistakes):
                return

    def look_for_overruns(self, example: op.Launch, sample: Sample) -> None:
        """On one more pass that is sure to happen."""
        bound = None if self._may_not_run else _bound(self._scope, example, self._written, sample)
        if bound:
            for mistake in _on_every_reading(self._scope, example, bound._replace(allowed=(), is_inner_pass=True)):
                if mistake.code == "out-of-bounds":
                    self._tell(mistake, sample)

    def _tell(self, mistake: KernelMistake, sample: Sample) -> None:
        if (mistake.code, mistake.parameter) in self._told:
            return
        self._told.add((mistake.code, mistake.parameter))
        origin, entry = self.launch.origin, self._written.get(mistake.parameter or "")
        message = f'in task "{origin.name}": {mistake.message}' if self._task.name else mistake.message
        problem = self._scope.on_pass(Problem(mistake.code, message, mistake.help, notes=mistake.notes), sample)
        if mistake.code == "out-of-bounds" and mistake.parameter:
            self.overruns[mistake.parameter] = problem
        if mistake.code not in origin.allowed:
            self._scope.findings.report(problem, entry.place if entry else self._at(mistake.key), mistake.severity)

    def _at(self, key: str) -> SpecPlace:
        return self._place / (key if key in self._task.keys else "global" if self._task.groups is None else "groups")


def _on_every_reading(scope: Scope, launch: op.Launch, bound: BoundLaunch) -> list[KernelMistake]:
    common: list[KernelMistake] | None = None
    for kernel in readings_of(scope.resolution, launch):
        found = _mistakes(scope, bound._replace(launch=bound.launch._replace(kernel=kernel)))
        kinds = {(each.code, each.severity, each.parameter) for each in found}
        common = [each for each in common or found if (each.code, each.severity, each.parameter) in kinds]
        if not common:
            break
    return common or []


def _mistakes(scope: Scope, bound: BoundLaunch) -> list[KernelMistake]:
    """A rehearsal is too slow for the start of every run. The library's kernels are for its own tests to check."""
    if scope.is_standard:
        return []
    found, resolution = mistakes_of(bound), scope.resolution
    is_wanted = resolution.request.proves and not bound.is_inner_pass
    if not is_wanted or any(mistake.severity == "error" for mistake in found) or not resolution.budget.rehearse():
        return found
    from pipeline.ir.rehearsal.verdicts import rehearsed_mistakes

    return found + rehearsed_mistakes(bound)


def global_size_of(launched: op.Range) -> tuple[Size, ...] | None:
    if not launched.in_groups or launched.sizes is None:
        return launched.sizes
    assert launched.local is not None
    return tuple(multiply(groups, size) for groups, size in zip(launched.sizes, launched.local, strict=False))


def known_launch(launch: op.Launch) -> KernelLaunch | None:
    """What is known of it before the run. None if that leaves out its range, or if it has no work-items."""
    if any(range_problems(launch.range, launch.kernel)):
        return None
    sizes = _known(global_size_of(launch.range))
    offset = _known(launch.range.offset or (0,) * len(sizes or ()))
    if sizes is None or offset is None or 0 in sizes:
        return None
    scalars = {
        name: int(value)
        for name, value in integer_arguments(launch)
        if isinstance(value, int | float) and float(value).is_integer()
    }
    return KernelLaunch(launch.kernel, scalars, sizes, offset, _known(launch.range.local))


def integer_arguments(launch: op.Launch) -> Iterator[tuple[str, Value]]:
    """By the names that footprints give them: a vector's lane is `size.0`, and a struct's field `grid.width`."""
    for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=True):
        if not isinstance(argument, op.ByValue):
            continue
        name, value, element = parameter.name, argument.value, argument.type
        if _is_integer(element):
            yield name, value
        elif isinstance(element, Numeric) and "int" in element.scalar and is_list(value):
            yield from ((f"{name}.{lane}", each) for lane, each in enumerate(items_of(value)))
        elif isinstance(element, Struct) and is_list(value):
            fields = element.fields
            if len({field.offset for field in fields}) == len(fields):  # or else it holds a union
                pairs = zip(fields, items_of(value), strict=True)
                yield from ((f"{name}.{f.name}", each) for f, each in pairs if _is_integer(f.type) and not f.shape)


def _is_integer(element: ElementType) -> bool:
    return isinstance(element, Numeric) and element.lanes == 1 and "int" in element.scalar


def _known(sizes: tuple[Size, ...] | None) -> tuple[int, ...] | None:
    whole = tuple(size for size in sizes or () if isinstance(size, int))
    return whole if whole == sizes else None


def _bound(
    scope: Scope, launch: op.Launch, written: Mapping[str, WrittenArgument], sample: Sample
) -> BoundLaunch | None:
    if (known := known_launch(launch)) is None:
        return None
    arguments = {}
    for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=True):
        if isinstance(argument, op.Memory):
            view, raw = argument.view, written[parameter.name].raw
            label = "this view of " * ("[" in raw or "(" in raw) + f'"{scope.short_name(view.buffer)}"'
            element = view.element if isinstance(view.element, Numeric) else None
            arguments[parameter.name] = BoundMemory(label, _int(view.nbytes), view.buffer, _int(view.offset), element)
        elif isinstance(argument, op.Scratch):
            nbytes = argument.count * argument.itemsize if isinstance(argument.count, int) else None
            arguments[parameter.name] = BoundMemory("its local memory", nbytes)
    allowed = tuple(sorted(launch.origin.allowed))
    return BoundLaunch(known, arguments, allowed, INNER in sample, leaves_local_out=launch.range.local is None)


def _int(size: Size) -> int | None:
    return size if isinstance(size, int) else None
