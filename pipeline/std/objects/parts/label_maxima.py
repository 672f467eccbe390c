"""A table with one number for each label of a tile."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size


def build(step: StepBuilder) -> None:
    shape, items = step.shape("src"), group_size(step, 256)
    step.program("maxima", ["shared_words.cl", "label_maxima.cl"])
    kernel, args = ("label_maxima", {}) if step.is_given("values") else ("label_firsts", {"width": shape[-1]})
    step.task(kernel=kernel, args=args | {"size": prod(shape)}, groups=ceil_div(prod(shape), items), local=items)
