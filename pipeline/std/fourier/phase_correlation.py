"""The tasks of `std:phase_correlation`."""

from __future__ import annotations

from math import pi, prod

import numpy as np

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.fourier.precision import working_type
from pipeline.std.rules import ceil_div
from pipeline.support.dtypes import Shape

_FINEST = 10_000


def build(step: StepBuilder) -> None:
    factor, normalization = step.constant("upsample_factor"), step.constant("normalization")
    step.require(factor in range(1, _FINEST + 1), f"upsample_factor must be a whole number from 1 to {_FINEST:,}")
    step.require(normalization in ("phase", "none"), "normalization must be phase or none, not {normalization}")
    step.require(step.value("src.shape == reference.shape"), "src is {src.shape}, but reference is {reference.shape}")
    step.require(step.value("src.size > 0"), "src must not be empty")
    cast, shape, factor = working_type(step), step.shape("src"), int(factor)

    # Between elements the correlation is not quite real, so only whole shifts can do with half of each spectrum.
    forward, back = ("rfftn", "irfftn") if factor == 1 else ("fftn", "ifftn")
    lines = [f"cross = {forward}({cast}(reference)) * conj({forward}({cast}(src)))"]
    if normalization == "phase":
        lines.append(f"cross *= 1 / max(abs(cross), {100 * float(np.finfo(cast).eps)})")
    lines += [f"heights = abs({back}(cross, {list(shape)}))", "peak = argmax(heights)", "highest = max(heights)"]
    sizes, middles = list(shape), [size // 2 for size in shape]
    lines += [f"place = peak // {_strides(shape)} % {sizes}", f"whole = place - (place > {middles}) * {sizes}"]
    step.task(name="correlate", compute="\n".join(lines))
    step.ensure("highest < inf", "src or reference holds NaN, infinity, or values too large to multiply")
    if factor == 1:
        step.task(name="shift", compute="dst = whole")
    else:
        step.task(name="refine", compute="\n".join(_refinement(shape, factor, cast)))


def _refinement(shape: Shape, factor: int, cast: str) -> list[str]:
    """The correlation on a fine grid around the peak, as a product with a matrix of waves along each axis."""
    side = ceil_div(3 * factor, 2)
    grid = tuple(side if size > 1 else 1 for size in shape)
    lines, last = [f"first = whole * {factor} - {[size // 2 for size in grid]}"], "cross"
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        # Whole turns are taken off in integers, so single precision loses nothing on a long axis.
        frequencies = f"((arange({size}) + {size // 2}) % {size} - {size // 2})"
        parts = f"(first[{axis}] + arange({side}))[:, None] * {frequencies} % {size * factor}"
        lines.append(f"waves{axis} = exp({2 * pi / (size * factor)}j * {cast}({parts}))")
        # One launch, where a complex `@` would take four products and their copies.
        columns = f"{last}.reshape({prod(grid[:axis])}, 1, {size}, -1)"
        lines.append(f"fine{axis} = sum(waves{axis}[:, :, None] * {columns}, axis=2)")
        last = f"fine{axis}"
    return [*lines, f"dst = {cast}(first + argmax(abs({last})) // {_strides(grid)} % {list(grid)}) / {factor}"]


def _strides(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]
