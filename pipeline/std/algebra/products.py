"""What the products have in common."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder


def promote(step: StepBuilder, left: str, right: str) -> None:
    """Declare `promoted`, which gives dst its default type. Nothing reads its value, so the planner drops the task."""
    step.buffer("one_left", like=left, shape=1)
    step.buffer("one_right", like=right, shape=1)
    step.task(name="promote", compute="promoted = max(one_left, one_right)")
    step.require(
        step.value(f"{left}.dtype != 'bool' or {right}.dtype != 'bool'"),
        f"{left} and {right} must not both be bool; cast one to an integer",
    )
