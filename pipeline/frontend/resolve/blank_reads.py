"""Reads of a buffer that nothing has filled. One that counts up from its zeros is no mistake."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pipeline.diagnostics import Location, Note, Problem
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, ViewRead, maps_bottom_up
from pipeline.ir.footprints.verdicts import stored_answer
from pipeline.ir.usage import uses

_REMEDY = "give it input, values, fill or random, or write it first; fill = 0 says that zeros are meant"
_SCALINGS = ("multiply", "divide", "floor_divide")
_TOGGLES = ("logical_not", "invert")


def blank_reads(
    operations: Iterable[op.Operation], written: set[str], carried: set[str]
) -> Iterator[tuple[str, Problem, op.Origin]]:
    """`written` are the buffers with contents, and grows. Those `carried` hold what the items before have left."""
    for operation in operations:
        touched = uses(operation)
        if isinstance(operation, op.Swap) and not any(use.buffer in written for use in touched):
            continue
        # What a loop or a task also writes may be an accumulator, which is meant to start from zeros.
        updated = [name for name in dict.fromkeys(use.buffer for use in touched if use.writes) if name not in written]
        written.update(updated)
        for name in updated:
            if name not in carried and any(use.reads and use.buffer == name for use in touched):
                yield from _reworked_zeros(operation, name)
        if isinstance(operation, op.Loop):
            yield from blank_reads(operation.body, written, carried)
            continue
        for use in touched:
            if use.reads and use.buffer not in written:
                written.add(use.buffer)
                yield use.buffer, _problem(use.buffer), operation.origin


def _problem(name: str, notes: Iterable[Note] = ()) -> Problem:
    message = f'"{name}" is read, but nothing has given it contents, so it holds zeros'
    return Problem("blank-read", message, _REMEDY, notes=notes)


def _reworked_zeros(operation: op.Operation, name: str) -> Iterator[tuple[str, Problem, op.Origin]]:
    """A finding if all that the operation stores in the buffer is made from the buffer's own contents."""
    found = []
    for each in op.flatten([operation]):
        if isinstance(each, op.Loop) or not any(use.writes and use.buffer == name for use in uses(each)):
            continue
        if isinstance(each, op.Launch) and (read := _reworking_read(each, name)):
            note = Note(read, f"{each.kernel.name} reads it here, and adds nothing to it")
            found.append((name, _problem(name, [note]), each.origin))
        elif isinstance(each, op.Compute) and all(
            _is_reworked(statement.value, name) for statement in each.statements if statement.target.buffer == name
        ):
            found.append((name, _problem(name), each.origin))
        else:
            return
    yield from found[:1]


def _reworking_read(launch: op.Launch, buffer: str) -> Location | None:
    kernel, footprint = launch.kernel, launch.kernel.footprint
    given = [
        parameter
        for parameter, argument in zip(kernel.parameters, launch.arguments, strict=True)
        if isinstance(argument, op.Memory) and argument.view.buffer == buffer
    ]
    if footprint is None or (code := footprint.module) is None:
        return None
    if not any(each.may_read for each in given) or any(each.kind == "image" for each in given):
        return None
    names = [each.name for each in given]

    def work_out() -> Location | None:
        from pipeline.ir.kernel.analysis.reworking import reworking_read

        read = reworking_read(code.get(), kernel.name, set(names))
        return read.location if read else None

    return stored_answer(("reworking", footprint.key, names), work_out)


def _is_reworked(value: ArrayExpr, buffer: str) -> bool:
    reworked: set[int] = set()

    def holds(term: ArrayExpr) -> bool:
        return term.view.buffer == buffer if isinstance(term, ViewRead) else id(term) in reworked

    for term in maps_bottom_up(value):
        enough = any if term.operation in _SCALINGS else all
        if term.operation not in _TOGGLES and enough(map(holds, term.operands)):
            reworked.add(id(term))
    return holds(value)
