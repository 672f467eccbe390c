"""What the commands share: their options, and how they fail."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline._version import __version__
from pipeline.diagnostics import Diagnostic, PipelineError, SpecError

if TYPE_CHECKING:
    from pipeline.frontend.resolve import Request
    from pipeline.planner import Options

FAILED, WRONG, INTERRUPTED = 1, 2, 130

Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="The spec, a .toml file.", show_default=False)]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Replace a param.")]
Inputs = Annotated[list[str] | None, typer.Option("--input", metavar="NAME=PATH", help="Read an input from this file.")]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="gpu, cpu, a part of a name, or PLATFORM:DEVICE; with NAME= before it, for one of the spec's devices.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Serial = Annotated[bool, typer.Option("--serial", help="Run one step at a time, in the spec's order.")]
NoFuse = Annotated[bool, typer.Option("--no-fuse", help="Launch each kernel and compute statement by itself.")]
NoFold = Annotated[bool, typer.Option("--no-fold", help="Launch every pass of a loop from the host.")]
NoReuse = Annotated[bool, typer.Option("--no-reuse", help="Give each buffer its own memory.")]
NoPrune = Annotated[bool, typer.Option("--no-prune", help="Keep unneeded compute statements and zero fills.")]
MemoryLimit = Annotated[
    str | None,
    typer.Option(
        "--memory-limit", metavar="SIZE", help="Take no more of a device, such as 2GiB; work in tiles if need be."
    ),
]
NoTuning = Annotated[bool, typer.Option("--no-tuning", help="Ignore the spec's tuning file.")]


def _start_clock(seconds: float | None) -> float | None:
    if seconds is not None:
        if not seconds > 0:
            raise typer.BadParameter("give a number of seconds above 0")
        from pipeline.cli.guard import responder

        responder.set_timeout(seconds)
    return seconds


# Declaring the option is all that a command has to do.
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", callback=_start_clock, help="Fail if it has not ended by then."),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pipeline {__version__}")
        raise typer.Exit


def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run OpenCL task graphs from TOML files."""


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each failure as a message and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except PipelineError as error:
            if error.diagnostics:
                tell_diagnostics(error.diagnostics)
            else:
                tell(f"error: {error}")
            for note in getattr(error, "__notes__", ()):
                tell(note)
            raise typer.Exit(WRONG if isinstance(error, SpecError) else FAILED) from None
        except KeyboardInterrupt as interrupt:
            tell("\n".join(["interrupted", *getattr(interrupt, "__notes__", ())]))
            raise typer.Exit(INTERRUPTED) from None

    return run


def tell(text: str) -> None:
    """Say something that is not a result."""
    print(text, file=sys.stderr)


def tell_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    if found := list(diagnostics):
        from pipeline.report.diagnostics import diagnostics_text

        tell(diagnostics_text(found))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def named_values(option: str, given: list[str] | None, value: str) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        name, equals, rest = text.partition("=")
        if not equals or not name.strip():
            raise SpecError(f'{option} is given "{text}", which has no name\n  help: write {option} NAME={value}')
        pairs[name.strip()] = rest
    return pairs


def request_from(
    sets: list[str] | None, inputs: list[str] | None, outputs: list[str] | None = None, out_dir: Path | None = None
) -> Request:
    from pipeline.frontend.resolve import Request

    return Request(
        params=named_values("--set", sets, "VALUE"),
        inputs=named_values("--input", inputs, "PATH"),
        outputs=named_values("--output", outputs, "PATH"),
        out_dir=out_dir,
    )


def options_from(serial: bool, no_fuse: bool, no_fold: bool, no_reuse: bool, no_prune: bool) -> Options:
    from pipeline.planner import Options

    fold = not (no_fold or serial)
    return Options(overlap=not serial, fuse=not no_fuse, fold=fold, reuse=not no_reuse, prune=not no_prune)
