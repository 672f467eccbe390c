"""The tasks of `std:fftconvolve`."""

from __future__ import annotations

from pipeline.frontend.resolve.compute.fourier.sizing import fast_length
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.fourier.precision import working_type
from pipeline.std.rules import ceil_div


def build(step: StepBuilder) -> None:
    step.require(step.value("weights.ndim == src.ndim"), "weights must be {src.ndim}-D, as src is")
    step.require(step.value("src.size > 0 and weights.size > 0"), "src and weights must not be empty")
    cast, shape, box = working_type(step), step.shape("src"), step.shape("weights")
    axes = [axis for axis, reach in enumerate(box) if reach > 1]
    if not axes:
        step.task(name="scale", compute=f"dst = {cast}(src) * {cast}(weights)")
        return
    # What wraps around at these lengths falls on the margin that is cut off.
    lengths = [2 * fast_length(ceil_div(shape[axis] + box[axis] // 2, 2)) for axis in axes]
    kept = ", ".join(f"{(reach - 1) // 2}:{(reach - 1) // 2 + size}" for size, reach in zip(shape, box, strict=True))
    along = f"{lengths}, {axes}"
    step.task(name="weights", compute=f"response = rfftn({cast}(weights), {along})")
    step.task(name="convolve", compute=f"padded = irfftn(rfftn({cast}(src), {along}) * response, {along})")
    step.task(name="cut", compute=f"dst = padded[{kept}]")
