"""The command line. Each command is a module, imported only when it is called, so that start-up stays short."""

from __future__ import annotations

import importlib
import os
import sys

# Each command's module has a function `command`. The order is that of --help.
COMMANDS = (
    "run",
    "check",
    "test",
    "plan",
    "bench",
    "tune",
    "inspect",
    "build",
    "init",
    "std",
    "schema",
    "devices",
    "doctor",
)


def main() -> None:
    import typer

    from pipeline.cli.common import guarded, root

    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(root)
    called = [name for name in sys.argv[1:2] if name in COMMANDS]
    for name in called or COMMANDS:
        app.command(name)(guarded(importlib.import_module(f"pipeline.cli.{name}").command))
    try:
        app(prog_name="pipeline")
    finally:
        _flush_quietly()


def _flush_quietly() -> None:
    """A reader that has gone away, as `head` does, is no reason for a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
