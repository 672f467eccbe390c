"""Warnings about a spec that would run, but hardly as it was meant."""

from __future__ import annotations

from collections.abc import Collection

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.blank_reads import blank_reads
from pipeline.frontend.resolve.buffers.contents import initial_keys
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.ir import operations as op
from pipeline.ir.usage import uses

# After any other error, what looks unused may be what the mistaken line was meant to use.
_HIDE_NOTHING = frozenset(
    {
        "argument-type", "argument-value", "argument-view", "argument-width", "broadcast", "compute-cast",
        "input-shape", "out-of-bounds", "output-clash", "range-divide", "range-required", "range-size", "unknown-task",
    }
)  # fmt: skip


def warn_of_oddities(scope: Scope, operations: list[op.Operation], wanted: Collection[str], skipped: bool) -> None:
    """`wanted` are the buffers whose final contents matter. `skipped` says that some task is switched off."""
    errors = {diagnostic.code for diagnostic in scope.findings.diagnostics if diagnostic.severity == "error"}
    if (scope.findings.names_unknown and (errors or scope.findings.buffers_unknown)) or not errors <= _HIDE_NOTHING:
        return
    for section, names in (("params", scope.spec.params), ("buffers", scope.spec.buffers)):
        kind = section.removesuffix("s")
        for name in names:
            if name not in scope.names.used:
                problem = Problem(f"unused-{kind}", f'nothing uses the {kind} "{name}"', "use it, or remove it")
                scope.findings.report(problem, (scope.place / section / name).key, "warning")
    if skipped or scope.findings.buffers_unknown:
        return  # with other params, that task may well be the missing reader or writer
    given = {name for name, model in scope.spec.buffers.items() if initial_keys(model)}
    carried = {name for name, model in scope.spec.buffers.items() if model.carry}
    for name, problem, origin in blank_reads(operations, given, carried):
        if scope.names.is_buffer(name):
            _warn(scope, problem, origin)
    _warn_of_unused_results(scope, operations, wanted)


def _warn_of_unused_results(scope: Scope, operations: list[op.Operation], wanted: Collection[str]) -> None:
    read = set(wanted)
    writers: dict[str, op.Origin] = {}
    for operation in op.flatten(operations):
        if isinstance(operation, op.Launch):
            for parameter, argument in zip(operation.kernel.parameters, operation.arguments, strict=True):
                if isinstance(argument, op.Memory) and argument.access != "unused":
                    # What a kernel both writes and reads may be its scratch space.
                    if argument.access == "read" or (argument.access == "update" and parameter.may_read):
                        read.add(argument.view.buffer)
                    else:
                        writers[argument.view.buffer] = operation.origin
        elif not isinstance(operation, op.Loop | op.Fill):
            touched = uses(operation)
            read.update(use.buffer for use in touched if use.reads)
            writers.update({use.buffer: operation.origin for use in touched if use.writes})
    for name, origin in writers.items():
        if name not in read and scope.names.is_buffer(name):
            problem = Problem(
                "unused-result",
                f'"{name}" is written, but nothing reads it',
                "give it an output, or use it in a later task",
            )
            _warn(scope, problem, origin)


def _warn(scope: Scope, problem: Problem, origin: op.Origin) -> None:
    with scope.findings.allowing(origin.allowed):
        scope.findings.report(problem, origin.place, "warning")
