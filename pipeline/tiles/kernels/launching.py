"""The operations that stand for a user's launch in a tile's graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod

from pipeline.expr.values import ElementRead, HostVariable, Size, Value, add, both, fold, multiply
from pipeline.ir import operations as op
from pipeline.ir.footprints.sets.affine import Span
from pipeline.ir.graph import Program
from pipeline.ir.kernel.build import LONG
from pipeline.ir.kernel.types import INT
from pipeline.ir.views import View
from pipeline.support.cache import key_of
from pipeline.tiles.cuts import AxisCut, Margin
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.kernels.limits import AxisLimits, Interval
from pipeline.tiles.kernels.questions import LaunchFacts
from pipeline.tiles.kernels.ranges import CutDigit, tile_local, tile_range
from pipeline.tiles.kernels.redirection import Remapping
from pipeline.tiles.kernels.totals import start_total
from pipeline.tiles.kernels.wrapping import Recipe, wrapper_for


class TileLaunch:
    """`launch` has its true range, and `totals` are the buffers that the host joins."""

    def __init__(
        self,
        draft: TileDraft,
        launch: op.Launch,
        facts: LaunchFacts,
        ids: Sequence[Span],
        along: Sequence[tuple[AxisLimits, AxisCut]],
        totals: Sequence[str],
    ) -> None:
        self._draft, self._launch, self._facts = draft, launch, facts
        self._ids, self._along, self._totals = ids, along, totals
        self._values: dict[tuple[str, str | int], Size | op.Memory] = {}  # by the wrapper's keys
        self._remappings: dict[str, Remapping] = {}
        self._faults: dict[str, View] = {}
        # A work-item that another tile owns is launched only if it also fills a window.
        self._fills = any(reach.written for limits, _ in along for reach in limits.reaches.values())

    def add(self) -> None:
        draft, launch, facts = self._draft, self._launch, self._facts
        is_first = reduce(both, (fold("==", cut.start, 0) for _, cut in self._along))
        copies = {name: start_total(draft, name, is_first) for name in self._totals}
        spares = {
            name: draft.temporary(view.element, draft.buffer(name).shape)
            for name, view in copies.items()
            if self._fills
        }
        arguments, shifted, spared = list(launch.arguments), [], []
        for position, (parameter, argument) in enumerate(zip(launch.kernel.parameters, launch.arguments, strict=True)):
            if not isinstance(argument, op.Memory):
                continue
            name = argument.view.buffer
            if name in copies or any(name in cut.axes for _, cut in self._along):
                # It may leave some of a window unwritten, and so needs that to hold something.
                access = "update" if argument.access == "write" else argument.access
                arguments[position] = op.Memory(copies.get(name) or draft.buffer(name).view, access)
                shifted.append(parameter.name)
                self._place(parameter.name, argument.view)
            if name in spares:
                spared.append(parameter.name)
                self._values["spare", parameter.name] = op.Memory(spares[name], "update")

        target = draft.whole.targets[launch.origin.device]
        digits = [self._cut_digit(limits, cut) for limits, cut in self._along if limits.digit]
        ranges = [
            tile_range(facts, number, ids, [each for each in digits if each.digit.dimension == number], target.is_cpu)
            for number, ids in enumerate(self._ids)
        ]
        self._values |= {(key, number): own for number, each in enumerate(ranges) for key, own in each.values.items()}
        rules, bits = tuple(each.rule for each in ranges), target.address_bits
        wrapper = wrapper_for(
            Recipe(facts.code, rules, tuple(shifted), tuple(self._remappings.items()), tuple(spared), bits)
        )
        given = (self._values[key] for key in wrapper.extras)
        arguments += [each if isinstance(each, op.Memory) else op.ByValue(each, LONG) for each in given]
        program = f"$windowed {launch.kernel.name} {key_of(wrapper.source.text, *wrapper.source.options)[:8]}"
        place = draft.whole.programs[launch.program].place
        draft.add_program(Program(program, place, wrapper.source, generated=True, is_kept_apart=True))
        when = launch.origin.when
        for limits, cut in self._along:
            when = when if limits.digit else both(when, limits.holds_layers(cut, self._margins(cut)))
        offset = tuple(each.offset for each in ranges) if ranges[0].offset != 0 else None
        launched = op.Range(tuple(each.size for each in ranges), tile_local(facts), offset)
        draft.add(op.Launch(replace(launch.origin, when=when), program, wrapper.kernel, tuple(arguments), launched))
        draft.add(*(self._check(parameter, fault) for parameter, fault in self._faults.items()))

    def _margins(self, cut: AxisCut) -> dict[str, Margin]:
        return {name: self._draft.margin(name, cut) for name in cut.axes}

    def _cut_digit(self, limits: AxisLimits, cut: AxisCut) -> CutDigit:
        assert limits.digit is not None
        launched = limits.launched(cut, self._margins(cut))
        most, owned = limits.most_launched(cut, launched), limits.owned(cut) if self._totals else None
        if owned and not self._fills:
            launched = Interval(fold("max", launched.first, owned.first), fold("min", launched.stop, owned.stop))
        turn = limits.digit.count_in(cut.length) if cut.wraps else None
        return CutDigit(limits.digit, launched, most, turn, owned if self._fills else None)

    def _place(self, parameter: str, view: View) -> None:
        """Note what turns the parameter's addresses into those of the window."""
        name = view.buffer
        whole, window = self._draft.whole.buffers[name], self._draft.buffer(name)

        def stride(axis: int, shape: Sequence[int] = whole.shape) -> int:
            return prod(shape[axis + 1 :]) * whole.element.itemsize

        corner: Size = 0
        gaps: dict[int, int] = {}
        turns: dict[int, Size] = {}
        checks: dict[int, tuple[Size, Size]] = {}  # where the right part of the window starts, and its length
        for limits, cut in (each for each in self._along if name in each[1].axes):
            axis = cut.axes[name]
            start = multiply(fold("%", cut.origin, cut.length) if cut.wraps else cut.origin, stride(axis))
            corner, run = add(corner, start), stride(axis - 1)
            if run < whole.nbytes:
                gaps[run] = cut.shrinkage * stride(axis, window.shape)
            if cut.wraps:
                turns[run] = start
            if limits.reaches[name].is_checked:
                low, high = self._draft.margin(name, cut)
                before = low if cut.wraps else fold("if", cut.origin, low, 0)
                after = high if cut.wraps else fold("if", fold("<", cut.origin, cut.shrinkage), high, 0)
                first = fold("%", add(cut.origin, before), whole.shape[axis])
                count = fold("-", window.shape[axis], add(before, after))
                checks[run] = multiply(first, stride(axis)), multiply(count, stride(axis))
        values: dict[str, Size | op.Memory] = {"shift": fold("-", view.offset, corner), "corner": corner}
        values |= {f"gap{n}": gap for n, gap in enumerate(gaps.values())}
        values |= {f"turn{n}": turn for n, turn in enumerate(turns.values())}
        for n, (first, count) in enumerate(checks.values()):
            values |= {f"first{n}": first, f"length{n}": count}
        if checks:
            self._faults[parameter] = self._draft.temporary(INT, (1,))
            values["fault"] = op.Memory(self._faults[parameter], "update")
        if gaps or turns or checks:
            is_narrow = all(window.shape[0] * stride(0) // (run & -run) < 1 << 32 for run in gaps)
            self._remappings[parameter] = Remapping(tuple(gaps), tuple(turns), tuple(checks), whole.nbytes, is_narrow)
        self._values |= {(key, parameter): each for key, each in values.items()}

    def _check(self, parameter: str, fault: View) -> op.Check:
        found = HostVariable(f"{fault.buffer}.fault")
        message = f'{self._launch.kernel.name} reads "{parameter}" further away than its halo states'
        passed: Value = fold("required", fold("==", found, 0), message, "state a wider halo", "false-halo")
        read = ElementRead(fault.buffer, "int32", 0, fault.span)
        return op.Check(replace(self._launch.origin, when=True), ((found.name, read), (f"{found.name}.passed", passed)))
