"""The tasks of `std:gaussian`."""

from __future__ import annotations

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import group_size, require_1_to_5_dimensions
from pipeline.std.windows import axes_to_filter, require_each, whole_numbers

_MOST_TAPS = 16384  # fixed, so that sigma may change from one pass of a loop to the next
_HIGHEST_ORDER = 32


def build(step: StepBuilder) -> None:
    require_1_to_5_dimensions(step)
    sigmas = step.per_axis("sigma")
    signs = [fold(">=", number, 0) for number in (*sigmas, step.value("truncate"))]
    require_each(step, signs, "sigma and truncate must not be negative")
    orders = whole_numbers(step, "order", 0)
    require_each(
        step, [fold("<=", order, _HIGHEST_ORDER) for order in orders], f"order must be {_HIGHEST_ORDER} or less"
    )
    radii = _radii(step, sigmas)

    ndim = len(step.shape("src"))
    is_idle = [fold("<=", sigma, 1e-15) for sigma in sigmas]  # SciPy leaves such an axis alone, whatever its order
    radii, orders = (
        tuple(fold("if", idle, 0, number) for idle, number in zip(is_idle, numbers, strict=True))
        for numbers in (radii, orders)
    )
    real = "{'float' if dst.dtype == 'float' else 'double'}"
    step.program("gaussian", ["elements.cl", "gaussian.cl"], DST=real, ITEMS=group_size(step, 64))
    step.buffer("weights", dtype="real", shape=[ndim, _MOST_TAPS])
    rest = [0] * (8 - ndim)
    step.task(
        name="weights",
        kernel="gaussian_weights",
        args={"room": _MOST_TAPS, "sigmas": [*sigmas, *rest], "radii": [*radii, *rest], "orders": [*orders, *rest]},
        groups=ndim,
    )
    axes = axes_to_filter(is_idle)
    step.task(
        name="blur",
        use="parts/separable.toml",
        args={
            "src": "src",
            "dst": "dst",
            "weights": "weights",
            "passes": len(axes),
            "axes": axes,
            "firsts": [axis * _MOST_TAPS for axis in axes],
            "taps": [step.value("2 * reach + 1", reach=radii[axis]) for axis in axes],
            "befores": [radii[axis] for axis in axes],
            "mode": "mode",
            "cval": "cval",
        },
    )


def _radii(step: StepBuilder, sigmas: tuple[Value, ...]) -> tuple[Value, ...]:
    if step.value("radius") == ():
        radii, name = tuple(step.value("int(truncate * sigma + 0.5)", sigma=one) for one in sigmas), "truncate * sigma"
    else:
        radii, name = whole_numbers(step, "radius", 0), "radius"
    most = _MOST_TAPS // 2
    require_each(step, [fold("<", radius, most) for radius in radii], f"{name} must be less than {most}")
    return radii
