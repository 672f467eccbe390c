"""The rules that a launch's range must keep. They are checked before the run, and again for late sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.diagnostics import Note, Problem
from pipeline.expr.functions import whole_number
from pipeline.expr.values import Late
from pipeline.ir.kernels import Kernel
from pipeline.ir.operations import Range

_LARGEST = (1 << 63) - 1


def declared_here(kernel: Kernel) -> list[Note]:
    return [Note(kernel.location, f"{kernel.name} is declared here")] if kernel.location else []


def range_problems(launched: Range, kernel: Kernel) -> Iterator[tuple[str, Problem]]:
    """What is wrong with a range, each with the key at fault. Sizes that are still late are passed over."""
    size_key = "groups" if launched.in_groups else "global"
    keys = {size_key: launched.sizes, "local": launched.local, "offset": launched.offset}
    problems = [(key, problem) for key, sizes in keys.items() if (problem := _size_problem(key, sizes or ()))]
    if problems:
        yield from problems
        return
    given = [(key, sizes) for key, sizes in keys.items() if sizes is not None]
    for key, sizes in given[1:]:
        first_key, dimensions = given[0][0], len(given[0][1])
        if len(sizes) != dimensions:
            message = f"{key} is {len(sizes)}-D, but {first_key} is {dimensions}-D"
            yield (key, Problem("range-dimensions", message, f"give {key} one size for each dimension of {first_key}"))
            return
    local = launched.local
    if local is None or any(isinstance(size, Late) for size in local):
        return
    if kernel.required_local and (*local, 1, 1)[:3] != kernel.required_local:
        yield "local", _requirement_problem(kernel, local)
    elif launched.sizes and not launched.in_groups and 0 not in launched.sizes:
        for axis, (size, group) in enumerate(zip(launched.sizes, local, strict=True)):
            if not isinstance(size, Late) and not isinstance(group, Late) and size % group:
                yield "local", _division_problem(axis, int(size), int(group))
                return


def _size_problem(key: str, sizes: Sequence[Any]) -> Problem | None:
    if len(sizes) > 3:
        return Problem("range-dimensions", f"{key} has {len(sizes)} sizes", "give 1 to 3 sizes")
    least = 1 if key == "local" else 0
    for size in sizes:
        if isinstance(size, Late):
            continue
        try:
            number = whole_number(size, f"a size in {key}")
        except Problem as problem:
            return problem
        if not least <= number <= _LARGEST:
            remedy = f"give a size of {least} or more" if number < least else "give a smaller size"
            return Problem("range-size", f"{key} has a size of {number}", remedy)
    return None


def _requirement_problem(kernel: Kernel, local: Sequence[Any]) -> Problem:
    return Problem(
        "range-required",
        f"{kernel.name} requires work-groups of {list(kernel.required_local or ())}, not {list(local)}",
        "leave local out, and give the range as many dimensions as the kernel needs",
        notes=declared_here(kernel),
    )


def _division_problem(axis: int, size: int, group: int) -> Problem:
    return Problem(
        "range-divide",
        f"work-groups of {group} do not divide the global size {size} in dimension {axis}",
        f'if the kernel checks its index, make the global size "round_up({size}, {group})"; or change local',
    )
