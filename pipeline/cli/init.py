"""`pipeline init`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pipeline.diagnostics import SpecError


def command(
    file: Annotated[Path | None, typer.Argument(metavar="FILE.cl", help="OpenCL C source.", show_default=False)] = None,
) -> None:
    """Print a first spec for a file of kernels.

    Example: pipeline init blur.cl > blur.toml
    """
    raise SpecError(f"init cannot read {file} yet")
