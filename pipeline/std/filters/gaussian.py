"""The tasks of `std:gaussian`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import group_size, require_1_to_3_dimensions

_MOST_TAPS = 16384  # fixed, so that sigma may change from one pass of a loop to the next


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    sigmas = (*step.per_axis("sigma"), 0, 0, 0)[:3]
    step.require(
        step.value("min(sigmas) >= 0 and truncate >= 0", sigmas=sigmas), "sigma and truncate must not be negative"
    )
    radii = [step.value("int(truncate * sigma + 0.5)", sigma=sigma) for sigma in sigmas]
    step.require(
        step.value("2 * max(radii) < most", radii=radii, most=_MOST_TAPS),
        f"truncate * sigma must be less than {_MOST_TAPS // 2}",
    )

    real = "{'float' if dst.dtype == 'float' else 'double'}"
    step.program("gaussian", ["elements.cl", "gaussian.cl"], DST=real, ITEMS=group_size(step, 64))
    step.buffer("weights", dtype="real", shape=[3, _MOST_TAPS])
    step.task(
        name="weights",
        kernel="gaussian_weights",
        args={"room": _MOST_TAPS, "radii": [*radii, 0]} | {f"sigma{axis}": sigma for axis, sigma in enumerate(sigmas)},
        groups="src.ndim",
    )
    step.task(
        name="blur",
        use="parts/separable.toml",
        args={
            "src": "src",
            "dst": "dst",
            "weights": "weights",
            "firsts": [axis * _MOST_TAPS for axis in range(3)],
            "taps": [step.value("2 * radius + 1", radius=radius) for radius in radii],
            "mode": "{mode}",
            "cval": "cval",
        },
    )
