"""Lower `kernel` tasks, and check them against the kernel's body."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import Any

from pipeline.diagnostics import Problem, did_you_mean, those_of
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, UNKNOWN, Late, Size, fold
from pipeline.frontend.resolve.code.programs import find_kernel
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.tasks.arguments import WrittenArgument, bind_argument, match_arguments
from pipeline.frontend.resolve.tasks.kernel_checks import LaunchCheck, global_size_of, known_launch
from pipeline.frontend.resolve.values.evaluation import evaluate_sizes
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.footprints import overwrites
from pipeline.ir.kernels import Kernel
from pipeline.ir.ranges import declared_here


def lower_launch(scope: Scope, task: models.TaskTable, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    assert task.kernel is not None
    found = scope.findings.attempt(place / "kernel", find_kernel, scope, task.kernel)
    program, kernel = ("", Kernel(task.kernel, ())) if found is UNKNOWN else found
    launched = scope.findings.attempt(place, _range, scope, task, kernel, place)
    if found is UNKNOWN:
        raise Undetermined
    given = match_arguments(scope, kernel, task.args, place)
    sizes = {name: value for name, value in _size_names(launched).items() if not scope.names.kind_of(name)}
    arguments: list[Any] = [
        scope.findings.attempt(entry.place, bind_argument, scope, kernel, entry, sizes) if entry else UNKNOWN
        for entry in given
    ]
    _override_access(scope, kernel, task.access or {}, arguments, place / "access")
    if any(argument is UNKNOWN for argument in arguments):
        scope.findings.buffers_unknown = True
    bound: tuple[Any, ...] = tuple(op.Null() if argument is UNKNOWN else argument for argument in arguments)
    launch = op.Launch(origin, program, kernel, bound, op.Range((UNKNOWN,)) if launched is UNKNOWN else launched)
    check = LaunchCheck(scope, launch, given, task, place)
    check.check_sampled_passes()
    if scope.resolution.request.proves:
        scope.resolution.launch_checks[origin.name] = check
    _check_restrict(scope, launch, given)
    proved = _with_whole_writes(launch, task.access or {})
    _check_reversed(scope, proved, task.access or {}, place / "global")
    if task.halo is not None:
        from pipeline.frontend.resolve.tasks.halos import check_halo, stated_halo  # few tasks have one

        memories = {name: memory for name, (_, memory) in _memories(proved).items()}
        views = {
            each.name: UNKNOWN for each, given in zip(kernel.parameters, arguments, strict=True) if given is UNKNOWN
        }
        views |= {name: memory.view for name, memory in memories.items()}
        proved = replace(proved, halo=stated_halo(scope, task.halo, views, place / "halo"))
        check_halo(scope, proved, memories, place / "halo")
    return [proved]


def _range(scope: Scope, task: models.TaskTable, kernel: Kernel, place: SpecPlace) -> op.Range:
    if task.global_ is None and task.groups is None:
        raise Problem("missing-key", "the kernel task has no range", 'give it global = "a.size", or groups')
    if task.global_ is not None and task.groups is not None:
        message = "the task has both global and groups"
        raise Problem("conflicting-keys", message, "keep one of them", place=(place / "groups").key)
    in_groups = task.groups is not None
    keys = {"groups" if in_groups else "global": task.groups if in_groups else task.global_}
    keys |= {"local": task.local, "offset": task.offset}
    read = {
        key: evaluate_sizes(scope, raw, place / key) for key, raw in keys.items() if raw is not None and raw != "auto"
    }
    if task.groups != "auto" and "auto" in keys.values():
        key = next(key for key, raw in keys.items() if raw == "auto")
        raise Problem("wrong-type", 'only groups can be "auto"', f"give a size, or leave {key} out", place=place / key)
    for key, found in read.items():
        if found == ():
            raise Problem("range-dimensions", f"{key} has no sizes", "give 1 to 3 sizes", place=place / key)
    if UNKNOWN in read.values():
        raise Undetermined
    sizes, local, offset = (_whole(read.get(key)) for key in keys)
    if local is None and kernel.required_local:
        needed = max((axis + 1 for axis, size in enumerate(kernel.required_local) if size != 1), default=1)
        local = kernel.required_local[: len(sizes) if sizes else needed]
    if in_groups and sizes is not None and local is None:
        if kernel.location is None and not kernel.parameters:
            raise Undetermined
        message = "groups needs a work-group size"
        raise Problem("missing-key", message, "add local, or give global instead", place=place / "groups")
    return op.Range(sizes, local, offset, in_groups)


def _whole(sizes: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """`n / 2` will do for a size where it comes out whole."""
    return sizes and tuple(int(size) if isinstance(size, float) and size.is_integer() else size for size in sizes)


def _size_names(launched: op.Range) -> dict[str, Any]:
    """`global_size` and `local_size`: the spec's own where it gives them, else what the planner will choose."""
    if launched is UNKNOWN or not all(
        isinstance(size, int | Late) for size in (*(launched.sizes or ()), *(launched.local or ()))
    ):
        return {"global_size": UNKNOWN, "local_size": UNKNOWN}
    dimensions = len(launched.sizes or launched.local or launched.offset or (1,))

    def named(sizes: tuple[Size, ...] | None, chosen: Late) -> Any:
        return fold("list", *(sizes or [fold("item", chosen, axis) for axis in range(dimensions)]))

    return {
        "global_size": named(global_size_of(launched), GLOBAL_SIZE),
        "local_size": named(launched.local, LOCAL_SIZE),
    }


def _override_access(
    scope: Scope, kernel: Kernel, access: dict[str, Any], arguments: list[Any], place: SpecPlace
) -> None:
    pointers = {
        parameter.name: number
        for number, parameter in enumerate(kernel.parameters)
        if parameter.kind in ("global", "constant", "image")
    }
    for name, mode in access.items():
        if name not in pointers:
            remedy = did_you_mean(name, pointers, those_of("it", "buffer parameters", pointers))
            message = f'{kernel.name} has no buffer parameter "{name}"'
            scope.findings.report(
                Problem("unknown-parameter", message, remedy, notes=declared_here(kernel)), (place / name).key
            )
        elif isinstance(argument := arguments[pointers[name]], op.Memory):
            arguments[pointers[name]] = op.Memory(argument.view, mode)


def _memories(launch: op.Launch) -> dict[str, tuple[int, op.Memory]]:
    return {
        parameter.name: (number, argument)
        for number, (parameter, argument) in enumerate(zip(launch.kernel.parameters, launch.arguments, strict=True))
        if isinstance(argument, op.Memory)
    }


def _check_restrict(scope: Scope, launch: op.Launch, given: list[WrittenArgument | None]) -> None:
    parameters = launch.kernel.parameters
    restricted = [(number, memory) for number, memory in _memories(launch).values() if parameters[number].restrict]
    for (first, one), (second, other) in combinations(restricted, 2):
        certain = one.view == other.view or (one.view.fixed and other.view.fixed and one.view.overlaps(other.view))
        if certain and {one.access, other.access} & {"write", "update"} and (entry := given[second]):
            problem = Problem(
                "restrict-alias",
                f'"{scope.short_name(one.view.buffer)}" is given to both "{parameters[first].name}" and '
                f'"{parameters[second].name}", which are restrict pointers, and is written',
                "use two buffers, and swap them if the result is to replace the input",
                notes=declared_here(launch.kernel),
            )
            scope.findings.report(problem, entry.place, "warning")


def _with_whole_writes(launch: op.Launch, stated: dict[str, Any]) -> op.Launch:
    """Mark each argument that the kernel provably overwrites, so that it needs no zeros first."""
    candidates = [
        (name, number, memory)
        for name, (number, memory) in _memories(launch).items()
        if memory.access == "update" and name not in stated and not launch.kernel.parameters[number].may_read
    ]
    known = known_launch(launch) if candidates else None
    if known is None:
        return launch
    facts = known.scalars, known.global_size, known.offset
    arguments = list(launch.arguments)
    for name, number, memory in candidates:
        if isinstance(nbytes := memory.view.nbytes, int) and overwrites(launch.kernel, name, *facts, nbytes):
            arguments[number] = op.Memory(memory.view, "write")
    return replace(launch, arguments=tuple(arguments))


def _check_reversed(scope: Scope, launch: op.Launch, stated: dict[str, Any], place: SpecPlace) -> None:
    """A shape given as a range leaves part of a guarded kernel's result unwritten, and nothing else shows it."""
    sizes = launch.range.sizes
    if launch.range.in_groups or launch.range.offset or not sizes or sizes == sizes[::-1]:
        return
    turned = _with_whole_writes(replace(launch, range=op.Range(sizes[::-1])), stated)
    for argument, then in zip(launch.arguments, turned.arguments, strict=True):
        if isinstance(argument, op.Memory) and argument != then:
            problem = Problem(
                "range-reversed",
                f'{launch.kernel.name} would write all of "{scope.short_name(argument.view.buffer)}" '
                f"with the range {list(sizes[::-1])}, but not with {list(sizes)}",
                'a range has dimension 0 first, and a shape has it last: write "a.shape[::-1]"',
            )
            scope.findings.report(problem, place, "warning")
            return
