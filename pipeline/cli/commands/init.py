"""`pipeline init`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import SpecError

_DEFINE = re.compile(r"(?P<name>[A-Za-z_]\w*(\([\w ,.]*\))?)(=(?P<value>[^\n\ud800-\udfff]*))?")


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE.cl", help="OpenCL C. Several files are one program.", show_default=False),
    ] = None,
    defines: Annotated[
        list[str] | None, typer.Option("--define", "-D", metavar="NAME=VALUE", help="A macro that the kernels need.")
    ] = None,
    include: Annotated[
        list[Path] | None, typer.Option("--include", "-I", metavar="DIR", help="A folder of headers.")
    ] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Copy a shipped example into the working directory instead.")
    ] = None,
) -> None:
    """Print a first spec for your kernels, or copy an example.

    Example: pipeline init blur.cl > blur.toml
    """
    if example is not None and (files or defines or include):
        raise SpecError("init is given both kernels and --example\n  help: keep one of them")
    if example is not None:
        _copy(example)
    elif files:
        from pipeline.scaffold.first_spec import first_spec

        # TOML is UTF-8, whatever the locale.
        sys.stdout.buffer.write(first_spec(files, _macros(defines or []), include or []).encode())
    else:
        from pipeline.scaffold.examples import catalogue

        remedy = "name a .cl file, or copy one of these with --example NAME"
        raise SpecError(f"init has nothing to start from\n  help: {remedy}\n\n{catalogue()}")


def _copy(example: str) -> None:
    from pipeline.scaffold.examples import copy_example

    files = copy_example(example, Path())
    print(*files, sep="\n", flush=True)
    common.tell(f"\nRun it:   pipeline run {files[0]}\nTest it:  pipeline test {files[0]}")


def _macros(defines: list[str]) -> dict[str, str]:
    macros = {}
    for text in defines:
        match = _DEFINE.fullmatch(text)
        if match is None:
            raise SpecError(f'-D is given "{text}", which is not a macro\n  help: write -D NAME=VALUE, on one line')
        macros[match["name"]] = "1" if match["value"] is None else match["value"]
    return macros
