"""The kernels of a reduction as templates and arguments: one, or one that stores parts and one that combines them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from pipeline.expr.values import fold, product, upper_bound
from pipeline.ir import operations as op
from pipeline.ir.arrays import Statement
from pipeline.ir.graph import Buffer
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.planner.codegen.binding import KernelBinder
from pipeline.planner.codegen.reductions.layout import RANK, ReductionSpace, reduction_space
from pipeline.planner.codegen.reductions.sharing import Sharing, sharing_of
from pipeline.planner.codegen.templates import Instruction, KernelTemplate, Reducing, Total, held_as, part_scalars
from pipeline.support.dtypes import Numeric


def reduction_kernels(
    compute: op.Compute, sweep: op.Compute | None, target: Target, group: int, partials: list[Buffer]
) -> list[ReductionBinder]:
    """Adds the buffers for the parts to `partials`."""
    both = compute
    if sweep:
        origin = op.merged_origin([compute.origin, sweep.origin])
        both = op.Compute(origin, compute.shape, compute.statements + sweep.statements)
    space = reduction_space(both, target)
    sharing, swept = sharing_of(space, target, group), sweep.statements if sweep else ()
    if sharing.groups == 0:
        return []
    if sharing.parts == 1:
        return [ReductionBinder(both, target, space, sharing, compute.statements, swept, {})]

    size = sharing.parts * prod(upper_bound(each) or 0 for each in space.kept)
    parts: dict[View, list[View]] = {}
    for total in compute.statements:
        held = held_as(total.value.scalar, target.has_double)
        for scalar in part_scalars(total.reduction, held, space.index_type) if total.reduction else ():
            name = f"$partial{len(partials)}"
            partials.append(Buffer(name, Numeric(scalar), (size,), compute.origin.place, role="partial"))
            parts.setdefault(total.target, []).append(partials[-1].view)
    totals = tuple(statement for statement in compute.statements if statement.reduction)
    combining = sharing if sweep else sharing_of(space, target, group, sharing.parts)
    last = replace(both, statements=totals + swept)
    return [
        ReductionBinder(compute, target, space, sharing, compute.statements, (), parts),
        ReductionBinder(last, target, space, combining, totals, swept, parts, sharing.parts),
    ]


class ReductionBinder(KernelBinder):
    """`parts` has the fields of each total if the reduction is split. `combined` counts them in its second kernel."""

    def __init__(
        self,
        compute: op.Compute,
        target: Target,
        space: ReductionSpace,
        sharing: Sharing,
        statements: Sequence[Statement],
        sweep: Sequence[Statement],
        parts: dict[View, list[View]],
        combined: int | None = None,
    ) -> None:
        super().__init__(compute, target, space)
        self.compute, self.group, self.groups = compute, sharing.group, sharing.groups
        self._axes, self._sharing, self._parts, self._combined = space, sharing, parts, combined
        self._statements, self._sweep = statements, sweep
        self._made: set[View] = set()  # stored before the sweep, and not read until then

    def template(self) -> KernelTemplate:
        space, sharing, combines = self._axes, self._sharing, self._combined is not None
        visits_elements = not combines or bool(self._sweep)
        kept = tuple(self._size(("kept", axis), size) for axis, size in enumerate(space.kept))
        reduced = tuple(
            self._size(("reduced", axis), size if visits_elements else 1) for axis, size in enumerate(space.reduced)
        )
        row = self._ragged_row() if visits_elements or space.across else None
        lanes = sharing.lanes if sharing.lanes == sharing.group else self._size("lanes", sharing.lanes)
        shares = self._size("shares", sharing.parts)
        parts = None if self._combined is None else self._size("parts", self._combined)
        totals = []
        for statement in self._statements:
            if statement.reduction:
                totals.append(self._total(statement, () if combines else self._operands(statement)))
            else:
                self._assignment(statement)
        instructions, self._instructions = tuple(self._instructions), []
        reducing = Reducing(
            tuple(totals),
            kept,
            reduced,
            space.across,
            sharing.group,
            lanes,
            sharing.lanes_adjacent,
            shares,
            parts,
            self._swept(),
        )
        return KernelTemplate(self._formals(), space.index_type, space.width, 0, (), row, instructions, reducing)

    def arguments(self) -> tuple[op.Argument, ...]:
        return tuple(
            replace(each, access="write") if isinstance(each, op.Memory) and each.view in self._made else each
            for each in super().arguments()
        )

    def _operands(self, statement: Statement) -> tuple[int, ...]:
        value = self._value(statement.value)
        if statement.reduction not in ("argmin", "argmax"):
            return (value,)
        return (value, self._add(Instruction("position", self.space.index_type, address=self._address(RANK))))

    def _total(self, statement: Statement, operands: tuple[int, ...]) -> Total:
        assert statement.reduction
        target, scalar = statement.target, held_as(statement.value.scalar, self._target.has_double)
        used_as = self._written if self._combined is None else self._read
        parts = tuple(self._pointer(view, used_as) for view in self._parts.get(target, ()))
        total = Total(statement.reduction, scalar, target.scalar, operands, parts)
        if parts and self._combined is None:
            return total
        if statement.reduction in ("mean", "var", "std"):
            count = product(self._axes.reduced)
            count = fold("float", count if statement.ddof == 0 else fold("max", fold("-", count, statement.ddof), 0))
            total = total._replace(divisor=self._argument(("count", scalar, statement.ddof), count, scalar))
        return total._replace(pointer=self._pointer(target, self._written), address=self._address(target))

    def _swept(self) -> tuple[Instruction, ...]:
        if not self._sweep:
            return ()
        self._made = {view for view, name in self._pointers.items() if name not in self._read}
        self._held.clear()
        self._known.clear()
        for number, total in enumerate(statement for statement in self._statements if statement.reduction):
            self._held[total.target] = self._add(Instruction("total", total.target.scalar, given=number))
        for statement in self._sweep:
            self._assignment(statement)
        return tuple(self._instructions)
