"""Chooses how many of some neighbouring stages to fuse."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod

from pipeline.ir import operations as op
from pipeline.ir.geometry import Sizes
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.types import Record
from pipeline.ir.target import Target
from pipeline.planner.fusion.proof import Chain
from pipeline.planner.fusion.recipes import FusedRun, Recipe
from pipeline.planner.fusion.sites import TracedStage
from pipeline.planner.fusion.stages import Stage, are_connected
from pipeline.planner.fusion.tiling import saving, tiling_of
from pipeline.planner.fusion.writing import FusedWriter
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_PARAMETER_BYTES = 1024  # what every device takes


class Chooser:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._traced: dict[tuple[str, Sizes | None], TracedStage | Refusal] = {}

    def verdict(self, stages: Sequence[Stage], live: Sequence[Collection[str]], least_saving: float) -> FusedRun:
        """`live[n]` names the buffers that are still needed after the first `n + 1` stages."""
        reasons: dict[int, str] = {}
        choices = []
        for count in range(2, len(stages) + 1):
            try:
                chain = self._chain(stages[:count], live[count - 1])
            except Refusal as refusal:
                reasons[count] = str(refusal)
                break
            try:
                if not are_connected(chain.stages):
                    raise Refusal("they share no buffer")
                tiling = tiling_of(chain)
                if (saved := saving(chain, tiling)) < least_saving:
                    raise Refusal("it would not repay one more build")
                choices.append((saved, count, chain, tiling))
            except Refusal as refusal:
                reasons[count] = str(refusal)
        for _, count, chain, tiling in sorted(choices, key=lambda choice: choice[:2], reverse=True):
            try:
                writer = FusedWriter(chain, tiling)
                module = writer.module()
                sizes = (_size(parameter) for parameter in module.functions[-1].parameters)
                if sum(sizes) > _PARAMETER_BYTES:
                    raise Refusal("they have more arguments than one kernel can take")
            except Refusal as refusal:
                reasons[count] = str(refusal)
                continue
            sources = tuple(writer.interface.parameters.values())
            recipe = Recipe(render(module), chain.options, sources, tiling.range, bool(chain.neighbours))
            return FusedRun(
                count, recipe, reasons.get(count + 1, "it would gain nothing") if count < len(stages) else None
            )
        return FusedRun(1, None, reasons[2])

    def module(self, stages: Sequence[Stage], live: Collection[str]) -> ir.Module:
        """That of a verdict's recipe, which holds only its text."""
        chain = self._chain(stages, live)
        return FusedWriter(chain, tiling_of(chain)).module()

    def _chain(self, stages: Sequence[Stage], live: Collection[str]) -> Chain:
        widest = max(stages, key=lambda stage: len(stage.sizes)).sizes
        traced = []
        for stage in stages:
            key = stage.identity, _shape_for(stage, widest)
            if key not in self._traced:
                try:
                    self._traced[key] = TracedStage(stage, key[1], self._target)
                except Refusal as refusal:  # a hard kernel takes seconds to give up on
                    self._traced[key] = refusal
            if isinstance(known := self._traced[key], Refusal):
                raise known
            traced.append(known)
        return Chain(stages, traced, live, self._target)


def _shape_for(stage: Stage, widest: Sizes) -> Sizes | None:
    """How a stage of one dimension is laid out beside those of several."""
    if len(stage.sizes) > 1 or len(widest) == 1 or any(stage.offset):
        return None
    if isinstance(stage.operation, op.Compute) and len(stage.operation.shape) == len(widest):
        return tuple(size for size in reversed(stage.operation.shape) if isinstance(size, int))
    return widest if prod(widest) == stage.items else None


def _size(parameter: ir.Variable) -> int:
    type = parameter.type
    return max(8, type.size if isinstance(type, Record) else type.itemsize if isinstance(type, Numeric) else 0)
