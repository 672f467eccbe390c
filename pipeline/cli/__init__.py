"""The command line. Each command is a module, imported only when it is called, so that start-up stays short."""

from __future__ import annotations

import importlib
import sys
from typing import NoReturn

from pipeline.cli import streams

# Each is a module in commands/. The order is that of --help.
COMMANDS = (
    "run",
    "check",
    "test",
    "debug",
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
_LAUNCHING = ("run", "test", "debug", "bench", "tune")


def main() -> NoReturn:
    streams.open_streams()
    arguments = sys.argv[1:]
    if _called(arguments) in _LAUNCHING:
        from pipeline.cli import guard

        guard.start()
    from pipeline.cli import startup
    from pipeline.cli.guard import responder

    startup.hasten_imports()
    status = execute(arguments)
    sys.stdout.flush()
    if streams.lost_results:
        cause = streams.lost_results[0].strerror
        print(f"error: cannot write to standard output: {cause}\n  help: send it somewhere else", file=sys.stderr)
        status = status or 1
    responder.finished(status)
    startup.hasten_exit()
    sys.exit(status)


def execute(arguments: list[str]) -> int:
    """Carry out a command line in this process, with no guard, and give its exit status."""
    from pipeline.cli.surprises import surprise_text  # now: once memory has run out, nothing can be imported
    from pipeline.support.notices import printed

    try:
        with printed():
            _dispatch(arguments)
    except SystemExit as leaving:
        return leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        print(surprise_text(error), file=sys.stderr)
        return 1
    return 0


def _called(arguments: list[str]) -> str | None:
    return arguments[0] if arguments and arguments[0] in COMMANDS else None


def _dispatch(arguments: list[str]) -> None:
    """Only help, the version and shell completion need all of the commands."""
    import typer

    from pipeline.cli.common import guarded, root

    called = _called(arguments)
    app = typer.Typer(no_args_is_help=not called, add_completion=not called, rich_markup_mode=None)
    for name in [called] if called else COMMANDS:
        app.command(name)(guarded(importlib.import_module(f"pipeline.cli.commands.{name}").command))
    if called:
        typer.main.get_command(app).main(arguments[1:], prog_name=f"pipeline {called}")
    else:
        app.callback()(root)
        typer.main.get_command(app).main(arguments, prog_name="pipeline")
