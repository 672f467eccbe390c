"""`pipeline tune`."""

from __future__ import annotations

from pipeline.cli import common
from pipeline.diagnostics import SpecError


def command(spec: common.Spec) -> None:
    """Search for the fastest work-group sizes and params.

    Example: pipeline tune specs/heat.toml
    """
    raise SpecError("tune is not implemented yet")
