"""A verdict on each pointer and `local` argument. A pass on which a proof fails is searched for a certain overrun."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from pipeline.diagnostics import Problem
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, UNKNOWN, Late, Value, fold, substitute
from pipeline.frontend.resolve.code.readings import readings_of
from pipeline.frontend.resolve.context.resolution import Resolution
from pipeline.frontend.resolve.proofs.passes import Occurrence, PassFacts, PassWalker, TooManyPasses
from pipeline.frontend.resolve.request import ArgumentVerdict
from pipeline.frontend.resolve.tasks.kernel_checks import LaunchCheck, global_size_of, integer_arguments
from pipeline.ir import operations as op
from pipeline.ir.footprints.launch import Doubt, LateLaunch
from pipeline.ir.footprints.verdicts import doubts_of
from pipeline.ir.geometry import uses_launch_sizes, uses_variables
from pipeline.ir.kernels import Kernel
from pipeline.ir.ranges import range_problems
from pipeline.ir.rewrite import with_values
from pipeline.ir.usage import host_values

if TYPE_CHECKING:
    from pipeline.ir.batch import Batch

_MOST_FILLING_ITEMS = 1 << 28  # far more than `groups = "auto"` gives any device


def verdicts_on(
    resolution: Resolution, operations: Sequence[op.Operation], batch: Batch | None
) -> list[ArgumentVerdict]:
    checks = resolution.launch_checks
    swept = {name: key.values for name, key in batch.keys.items() if key.kind != "files"} if batch else {}
    fixed = [name for name, values in swept.items() if batch and name in batch.fixed and values[1:]]
    for name, values in swept.items():
        if batch and name not in batch.fixed:
            items = values if isinstance(values, range) else tuple(values)
            operations = [op.Loop(op.Origin(name, batch.keys[name].place), name, items, tuple(operations))]
    walker = PassWalker(checks, unrolls=False)
    walker.walk(operations, {}, PassFacts())
    doubts = {task: _doubts(resolution, checks[task], found) for task, found in walker.found.items()}
    hopeful = [
        task
        for task, found in doubts.items()
        if any(not doubt.is_final and name not in checks[task].overruns for name, doubt in found.items())
        and any(map(uses_variables, host_values(checks[task].launch)))
    ]
    if hopeful:
        with suppress(TooManyPasses):
            walker = PassWalker(hopeful, unrolls=True)
            walker.walk(operations, {}, PassFacts())
            for task in hopeful:
                again = _doubts(resolution, checks[task], walker.found[task])
                doubts[task] = {name: doubt for name, doubt in doubts[task].items() if name in again}
    others = Doubt(f'only the first value of the batch key "{fixed[0]}" was checked') if fixed else None
    return [verdict for task, found in doubts.items() for verdict in _verdicts(checks[task], found, others)]


def _pointers(kernel: Kernel) -> list[str]:
    return [each.name for each in kernel.parameters if each.kind in ("global", "constant", "local")]


def _verdicts(check: LaunchCheck, doubts: dict[str, Doubt], otherwise: Doubt | None) -> Iterator[ArgumentVerdict]:
    task, kernel = check.launch.origin, check.launch.kernel
    for name in _pointers(kernel):
        if overrun := check.overruns.get(name):
            yield ArgumentVerdict(task.name, name, "out-of-bounds", overrun.message, overrun.notes[0].location)
        elif doubt := doubts.get(name, otherwise):
            where = doubt.location or kernel.location or task.place.locate()
            yield ArgumentVerdict(task.name, name, "unknown", doubt.reason, where)
        else:
            where = kernel.location or task.place.locate()
            yield ArgumentVerdict(task.name, name, "proved", "every access stays in bounds", where)


def _doubts(resolution: Resolution, check: LaunchCheck, occurrences: list[Occurrence]) -> dict[str, Doubt]:
    names, doubts = _pointers(check.launch.kernel), dict[str, Doubt]()
    if any(value is UNKNOWN for value in host_values(check.launch)) or any(
        isinstance(each, op.Memory) and each.view.element is UNKNOWN for each in check.launch.arguments
    ):
        return dict.fromkeys(
            names, Doubt("the task needs an input, a device or a value that is missing", is_final=True)
        )
    if any(any(range_problems(each.launch.range, each.launch.kernel)) for each in occurrences):
        return dict.fromkeys(names, Doubt("the range is wrong"))
    if (program := resolution.draft.programs.get(check.launch.program)) and program.is_kept_apart:
        return dict.fromkeys(names, Doubt("it is a kernel of the library that follows its data", is_final=True))
    readings = readings_of(resolution, check.launch) if occurrences else ()
    for kernel in {each.footprint and each.footprint.pickled: each for each in readings}.values():  # most are alike
        if kernel.footprint is None:
            return dict.fromkeys(names, Doubt("only the device's compiler can read the kernel's body", is_final=True))
        distinct: dict[str, tuple[LateLaunch, Occurrence]] = {}
        for occurrence in occurrences:
            late = _late_launch(occurrence, kernel)
            distinct.setdefault(repr(late[1:]), (late, occurrence))
        launches, firsts = zip(*distinct.values(), strict=True)
        found = doubts_of(launches, names)
        for number, passes in dict.fromkeys(each for doubt in found.values() for each in doubt.suspects):
            _try_pass(check, firsts[number], passes)
        doubts = found | doubts
    return doubts


def _try_pass(check: LaunchCheck, occurrence: Occurrence, numbers: Sequence[int]) -> None:
    launch, facts = occurrence
    on_pass = partial(substitute, variables=dict(zip(facts.passes, numbers, strict=True)))
    with suppress(Problem):
        tests = map(on_pass, (*facts.conditions, *facts.guarantees))
        if all(not isinstance(test, Late) and test for test in tests):
            example = with_values(launch, on_pass)
            assert isinstance(example, op.Launch)
            indices = {name: on_pass(value) for name, value in facts.indices}
            check.look_for_overruns(
                example, {name: each for name, each in indices.items() if not isinstance(each, Late)}
            )


def _late_launch(occurrence: Occurrence, kernel: Kernel) -> LateLaunch:
    launch, facts = occurrence
    assert kernel.footprint is not None
    scalars = {name: value for name, value in integer_arguments(launch) if name in kernel.footprint.arguments}
    nbytes: dict[str, Value] = {}
    for parameter, argument in zip(kernel.parameters, launch.arguments, strict=True):
        if isinstance(argument, op.Memory):
            nbytes[parameter.name] = argument.view.nbytes
        elif isinstance(argument, op.Scratch):
            nbytes[parameter.name] = fold("*", argument.count, argument.itemsize)
        elif isinstance(argument, op.Null):
            nbytes[parameter.name] = 0
    sizes, local, offset = global_size_of(launch.range), launch.range.local, launch.range.offset
    axes, conditions = range(len(sizes or local or offset or (1,))), list(facts.conditions)
    if sizes is None:
        sizes = tuple(fold("item", GLOBAL_SIZE, axis) for axis in axes)
        conditions += [fold("<=", size, _MOST_FILLING_ITEMS) for size in sizes]
    if local is None and any(map(uses_launch_sizes, (*scalars.values(), *nbytes.values()))):
        local = tuple(fold("item", LOCAL_SIZE, axis) for axis in axes)
    return LateLaunch(
        kernel, scalars, nbytes, sizes, offset or (0,) * len(axes), local, facts.passes, tuple(conditions)
    )
