"""The type in which a step of this family works."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder


def working_type(step: StepBuilder) -> str:
    """That of dst, as the name of a cast."""
    step.require(step.value("dst.dtype in ['float', 'double']"), "dst must be float32 or float64")
    return "float32" if step.constant("dst.dtype") == "float" else "float64"
