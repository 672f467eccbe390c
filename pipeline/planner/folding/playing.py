"""Code in which the real work-items play those of one launch, each with its own ids and sizes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import NamedTuple

from pipeline.expr.values import Size, ceil_div, fold, is_list, items_of, product
from pipeline.ir import operations as op
from pipeline.ir.folds import LARGEST_INDEX
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import UINT, BlockBuilder, Proxy, assignment, builtin, call, number, vector
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.types import VOID, Pointer, Type
from pipeline.planner.folding.interface import Interface
from pipeline.planner.folding.launches import PlayedLaunch
from pipeline.planner.folding.teams import Seating
from pipeline.planner.folding.values import Translator
from pipeline.planner.linking.callees import SIZE_QUERIES, AxisQuery, Callee, OwnBarriers, callee_of
from pipeline.planner.linking.opacity import Opacity
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

BOTH_FENCES = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"


class Seat(NamedTuple):
    """Where a real work-item stands."""

    lane: Proxy  # in its group
    ticket: Proxy  # of its group
    present: Proxy  # how many groups there are
    group_size: int
    local_memory: Callable[[int], Proxy]  # given how many bytes are needed


@dataclass
class _Range:
    sizes: list[Proxy]
    offset: list[Proxy]
    groups: list[Proxy]
    all_groups: Proxy


class Player:
    def __init__(self, launch: PlayedLaunch, seating: Seating, names: Names) -> None:
        self.launch, self._seating = launch, seating
        barriers = None
        if seating.barrier == "slot":
            barriers = OwnBarriers((ir.Variable(UINT, "slot"),), lambda extras: self._meeting(*extras))
        self.callee: Callee = callee_of(launch.body, len(launch.sizes), names, barriers)

    @property
    def has_one_group(self) -> bool:
        """Whether the group with the first ticket always plays all of it."""
        return product(map(ceil_div, self.launch.sizes, self._seating.tile)) == 1

    def prepare(self, step: Translator, interface: Interface, is_written: Callable[[str], bool]) -> None:
        """Work out the range and the arguments."""
        launch, tile = self.launch, self._seating.tile

        def index(size: Size) -> Proxy:
            return step.integer(size, 0, LARGEST_INDEX).code.to(UINT)

        for size, group in zip(launch.sizes, launch.local, strict=True) if launch.local else ():
            if group > 1 and (divides := fold("==", fold("%", size, group), 0)) is not True:
                step.require(step.truth(divides))
        counts = [ceil_div(size, side) for size, side in zip(launch.sizes, tile, strict=True)]
        sizes, offset, groups = ([index(each) for each in part] for part in (launch.sizes, launch.offset, counts))
        self._range = _Range(sizes, offset, groups, index(product(counts)))
        parameters = self.callee.function.parameters[: len(launch.arguments)]
        self._arguments = step.only_if(
            self._range.all_groups > 0,
            lambda: [
                self._argument(argument, parameter, step, interface, is_written)
                for argument, parameter in zip(launch.arguments, parameters, strict=True)
            ],
        )

    def _argument(
        self,
        argument: op.Argument,
        parameter: ir.Variable,
        step: Translator,
        interface: Interface,
        is_written: Callable[[str], bool],
    ) -> Proxy | None:
        """None for local memory."""
        type, what = parameter.type, f'"{parameter.name}" of {self.launch.body.name}'
        match argument:
            case op.Scratch():
                return None
            case op.Memory(view, access, from_start) if isinstance(type, Pointer) and type.space == "global":
                start = interface.memory(view.buffer)
                if from_start or access == "unused" or view.offset == 0:
                    return start.to(type)
                return (start + step.integer(view.offset, *view.span).code).to(type)
            case op.Memory(view) if is_written(view.buffer) or not all(map(interface.stays_the_same, view.sizes)):
                raise Refusal(f"{what} is an image or constant memory, and changes within the loop")
            case op.ByValue(changing) if not interface.stays_the_same(changing):
                if not isinstance(type, Numeric) or type.scalar in ("bool", "float16"):
                    raise Refusal(f"{what} changes from pass to pass, and is a struct or a half")
                if type.lanes == 1:
                    return step.argument(changing, type)
                if not is_list(changing) or len(items_of(changing)) != type.lanes:
                    raise Refusal(f"{what} is a list that only the host can work out")
                return vector(type, *(step.argument(lane, Numeric(type.scalar)) for lane in items_of(changing)))
        return interface.parameter(parameter.name, type, argument)

    def play(self, code: BlockBuilder, seat: Seat, interface: Interface) -> None:
        seating, size = self._seating, prod(self._seating.tile)
        fills_the_group = seating.stride == seat.group_size
        slot = number(0, UINT) if fills_the_group else code.declare("slot", seat.lane / seating.stride)
        item = seat.lane if fills_the_group else code.declare("item", seat.lane % seating.stride)
        with ExitStack() as inside:
            if seating.slots * seating.stride < seat.group_size:
                inside.enter_context(code.if_(slot < seating.slots))
            if size < seating.stride:
                inside.enter_context(code.if_(item < size))
            group = inside.enter_context(
                code.for_(
                    "group",
                    slot * seat.present + seat.ticket,
                    lambda group: group < self._range.all_groups,
                    lambda group: assignment(group, seat.present * seating.slots, "+"),
                )
            )
            if size > seating.stride:
                item = inside.enter_context(code.for_("item", number(0, UINT), lambda item: item < size))
            self._play_one(code, seat, interface, slot, item, group)
            # The next group takes over the slot's local memory.
            if seating.barrier == "group":
                code.barrier(BOTH_FENCES)
            elif seating.barrier == "slot":
                code.evaluate(self._meeting(slot))
        if seating.barrier == "slot":
            code.barrier(BOTH_FENCES)  # the next launch shares out local memory and barriers in its own way

    def _play_one(
        self, code: BlockBuilder, seat: Seat, interface: Interface, slot: Proxy, item: Proxy, group: Proxy
    ) -> None:
        launch, seating, launched = self.launch, self._seating, self._range
        answers: dict[AxisQuery, Proxy] = {}
        whole_group = group
        conditions = []
        function = self.callee.function
        size_type = function.parameters[len(launch.arguments)].type if self.callee.queries else UINT
        for axis, side in enumerate(seating.tile):
            is_last = axis == len(seating.tile) - 1
            local_id = code.declare("local_id", item % side if prod(seating.tile[axis:]) > side or side == 1 else item)
            group_id = code.declare("group_id", group if is_last else group % launched.groups[axis])
            item, group = item / side, group / launched.groups[axis]
            if seating.tile != launch.local:
                conditions.append(group_id * side + local_id < launched.sizes[axis])
            first = (group_id * side + launched.offset[axis]).to(size_type)
            answers |= {
                ("global_id", axis): first + local_id.to(size_type),
                ("local_id", axis): local_id,
                ("group_id", axis): group_id,
                ("global_size", axis): launched.sizes[axis],
                ("local_size", axis): number(side, UINT),
                ("num_groups", axis): launched.groups[axis],
                ("global_offset", axis): launched.offset[axis],
            }
        queries = [
            answers.get(each, number(int(each[0] in SIZE_QUERIES))).to(size_type) for each in self.callee.queries
        ]

        slot_bytes = sum(launch.local_memory)
        starts = iter([0, *accumulate(launch.local_memory)])

        def local_memory(type: Type) -> Proxy:
            own = seat.local_memory(slot_bytes * seating.slots)[slot * slot_bytes + next(starts)]
            return own.address("local").to(type)

        given = [*self._arguments, *queries, *[None] * len(self.callee.local_variables)]
        opacity = Opacity(launch.body)
        zero = code.declare("unknown", (interface.budget.to(UINT) + whole_group) & interface.zero)
        arguments = [
            local_memory(parameter.type) if each is None else opacity.hidden(each, zero)
            for each, parameter in zip(given, function.parameters, strict=False)
        ]
        with ExitStack() as inside:
            for condition in conditions:
                inside.enter_context(code.if_(condition))
            code.evaluate(call(function, *arguments, *[slot] * (len(function.parameters) - len(arguments))))

    def _meeting(self, slot: Proxy) -> Proxy:
        return builtin("pipeline_meet", VOID, slot, prod(self._seating.tile))
