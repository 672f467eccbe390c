"""Goes through each block, and puts a fused launch in the place of each group. A warm start needs only the cache."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache as once
from itertools import groupby
from typing import TYPE_CHECKING

from pipeline.ir import operations as op
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Kernel, Parameter, Source
from pipeline.ir.plan import Decision
from pipeline.ir.usage import uses
from pipeline.planner.draft import Block, Draft
from pipeline.planner.folding.costs import likely_passes
from pipeline.planner.fusion import costs
from pipeline.planner.fusion.recipes import KERNEL, BufferSource, FusedRun, Passed, Recipe
from pipeline.planner.fusion.stages import Stage, stage_of
from pipeline.planner.linking.memo import remembered
from pipeline.planner.linking.refusal import Refusal
from pipeline.planner.transforms.liveness import walk_backwards
from pipeline.support import cache

if TYPE_CHECKING:
    from pipeline.planner.fusion.choosing import Chooser

_MOST_STAGES = 16
_MOST_VERDICTS = 48  # distinct ones: each takes some hundredths of a second, and may add a build
_MOST_REFUSALS = 20


class Grouper:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._programs = draft, dict(draft.programs)
        self._verdicts: dict[str, FusedRun] = {}
        self._choosers: dict[str, Chooser] = {}
        self._live: dict[op.Operation, dict[str, bool]] = {}
        self._decisions: list[Decision] = []
        self._refusals = 0

    def fused(self) -> Draft:
        operations = self._block(self._draft.operations, 1)
        if (more := self._refusals - _MOST_REFUSALS) > 0:
            self._decisions.append(Decision(f"{more} more pairs of neighbours are not fused"))
        return replace(self._draft.changed(operations, decisions=self._decisions), programs=self._programs)

    def _block(self, block: Block, repeats: int) -> Block:
        changed: list[op.Operation] = []
        for is_work, run in groupby(block, _is_work):
            if is_work:
                changed += self._run([each for each in run if isinstance(each, op.Launch | op.Compute)], repeats)
                continue
            for each in run:
                changed.append(self._loop(each, repeats) if isinstance(each, op.Loop) else each)
        return tuple(changed)

    def _loop(self, loop: op.Loop, repeats: int) -> op.Loop:
        return replace(loop, body=self._block(loop.body, repeats * max(1, likely_passes(loop))))

    def _run(self, run: list[op.Launch | op.Compute], repeats: int) -> list[op.Operation]:
        if len(run) < 2 or not any(isinstance(each, op.Launch) for each in run):
            return list(run)
        stages = list(map(self._stage, run))
        changed: list[op.Operation] = []
        start = 0
        while start < len(run):
            window, reason = _window(stages[start : start + _MOST_STAGES + 1])
            count, recipe, inner_reason = self._verdict(window, repeats) if len(window) > 1 else FusedRun(1, None, None)
            launch = self._launch(window[:count], recipe) if recipe else None
            changed += [launch] if launch else run[start : start + count]
            start += count
            pair = run[start - 1 : start + 1]
            if len(pair) == 2 and any(isinstance(each, op.Launch) for each in pair):
                self._refuse(pair, inner_reason or reason)
        return changed

    def _stage(self, operation: op.Launch | op.Compute) -> Stage | str:
        try:
            return stage_of(operation, self._draft)
        except Refusal as refusal:
            return str(refusal)

    def _refuse(self, operations: Sequence[op.Operation], reason: str) -> None:
        self._refusals += 1
        if self._refusals <= _MOST_REFUSALS:
            names = " and ".join(each.origin.name for each in (operations[0], operations[-1]))
            self._decisions.append(Decision(f"{names}: not fused, since {reason}"))

    def _verdict(self, stages: list[Stage], repeats: int) -> FusedRun:
        device = stages[0].launch.origin.device
        target, least = self._draft.targets[device], costs.LEAST_SAVING[self._draft.options.repeated] / repeats
        if stages[0].buffers.isdisjoint(name for stage in stages[1:] for name in stage.buffers):
            return FusedRun(1, None, "they share no buffer")
        if costs.best_saving(stages, target) < least:
            return FusedRun(1, None, "it would not repay one more build")
        live = self._live_after(stages)
        asked = repr((device, least, _described(stages, live)))
        if asked not in self._verdicts:
            if len(self._verdicts) >= _MOST_VERDICTS:
                return FusedRun(1, None, "the spec has too many different groups to try them all")
            self._verdicts[asked] = remembered(
                "fused",
                (asked, costs.settings()),
                (),
                target,
                lambda: self._chooser(device).verdict(stages, live, least),
            )
        return self._verdicts[asked]

    def _chooser(self, device: str) -> Chooser:
        from pipeline.planner.fusion.choosing import Chooser  # slow to import

        return self._choosers.setdefault(device, Chooser(self._draft.targets[device]))

    def _live_after(self, stages: Sequence[Stage]) -> list[set[str]]:
        """After each stage, which of the buffers so far are still needed."""

        def note(operation: op.Operation, live: set[str]) -> op.Operation:
            self._live[operation] = {use.buffer: use.buffer in live for use in uses(operation)}
            return operation

        if not self._live:
            walk_backwards(self._draft.operations, set(), self._draft.buffers, note)
        found: list[set[str]] = []
        latest: dict[str, bool] = {}
        for stage in stages:
            latest |= self._live[stage.operation]
            found.append({name for name, is_live in latest.items() if is_live})
        return found

    def _launch(self, stages: list[Stage], recipe: Recipe) -> op.Launch | None:
        origin = op.merged_origin([stage.launch.origin for stage in stages])
        name = "$fused " + cache.key_of(recipe.text, *recipe.options, origin.device)[:8]
        if name in self._draft.options.unfit:
            self._refuse([stage.operation for stage in stages], "their kernel does not build or fit on this device")
            return None
        live = self._live_after(stages)[-1]
        module = once(lambda: self._chooser(origin.device).module(stages, live))
        source = Source(recipe.text, options=recipe.options)
        self._programs.setdefault(name, Program(name, origin.place, source, generated=True, module=module))
        parameters, arguments = zip(*(self._argument(stages, each) for each in recipe.sources), strict=True)
        is_oblivious = all(stage.launch.statements or stage.launch.kernel.oblivious for stage in stages)
        kernel = Kernel(KERNEL, parameters, splittable=True, oblivious=is_oblivious)
        how = ", which recomputes neighbours" if recipe.recomputes else ""
        self._decisions.append(Decision(f"{origin.name}: {len(stages)} launches are fused into one kernel{how}"))
        return op.Launch(origin, name, kernel, arguments, recipe.range, parts=tuple(each.launch for each in stages))

    def _argument(
        self, stages: list[Stage], source: Passed | BufferSource | op.ByValue
    ) -> tuple[Parameter, op.Argument]:
        if isinstance(source, op.ByValue):
            return Parameter("size", "value", source.type, source.type.c_name), source
        if isinstance(source, Passed):
            launch = stages[source.stage].launch
            return launch.kernel.parameters[source.argument], launch.arguments[source.argument]
        given = (stages[stage].launch.arguments[position] for stage, position in source.places)
        view, *others = (each.view for each in given if isinstance(each, op.Memory))
        access = source.access
        if any(other.span != view.span for other in others) or not view.fills_span:
            view = self._draft.buffers[view.buffer].view if others else view
            access = "update" if access == "write" else access
        parameter = Parameter(
            view.buffer, "global", view.element, "global uchar *", access != "write", access != "read"
        )
        return parameter, op.Memory(view, access, from_start=True)


def _is_work(operation: op.Operation) -> bool:
    return isinstance(operation, op.Launch | op.Compute) and not operation.origin.starts_buffer


def _window(candidates: Sequence[Stage | str]) -> tuple[list[Stage], str]:
    """The first few that might be fused, and why the next cannot join them."""
    window: list[Stage] = []
    for stage in candidates[:_MOST_STAGES]:
        if isinstance(stage, str):
            return window, stage
        origin, first = stage.launch.origin, (window or [stage])[0].launch.origin
        if origin.device != first.device:
            return window, "they are on different devices"
        if origin.when != first.when:
            return window, "they have different conditions"
        window.append(stage)
    return window, f"a fused kernel holds at most {_MOST_STAGES}"


def _described(stages: Sequence[Stage], live: Sequence[Collection[str]]) -> list[object]:
    """All that a verdict depends on, with buffers numbered in the order of their use."""
    numbers: dict[str, int] = {}
    described: list[object] = []
    for stage, needed in zip(stages, live, strict=True):
        memories = [
            (
                position,
                numbers.setdefault(each.view.buffer, len(numbers)),
                each.view.span,
                each.view.fills_span,
                each.access,
            )
            for position, each in enumerate(stage.launch.arguments)
            if isinstance(each, op.Memory)
        ]
        kept = [number for name, number in numbers.items() if name in needed]
        described.append((stage.identity, stage.launch.tuned_local, memories, kept))
    return described
