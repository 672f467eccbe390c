"""What the steps share that keep or drop whole plateaus, with `headers/plateaus.cl`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder

_HEADERS = ["elements.cl", "grid.cl", "shared_words.cl", "forest.cl", "unite.cl", "plateaus.cl"]


def declare_forest(step: StepBuilder, name: str, **defines: str) -> None:
    """The program of the step `name`, and its buffer `parents`."""
    step.program(name, [*_HEADERS, f"{name}.cl"], SRC="{src.dtype}", **defines)
    step.buffer("parents", like="src", dtype="int32")
