"""`pipeline std`."""

from __future__ import annotations

import json
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli import common

if TYPE_CHECKING:
    from pathlib import Path

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show only this step.", show_default=False)]


def command(name: Name = None, as_json: common.Json = False) -> None:
    """List the standard library's steps, with their arguments.

    Example: pipeline std gaussian
    """
    from pipeline.diagnostics import SpecError, did_you_mean
    from pipeline.frontend.resolve.context.spec_files import standard_specs

    paths = standard_specs()
    if name is not None:
        name = name.removeprefix("std:")
        if name not in paths:
            remedy = did_you_mean(name, paths, "`pipeline std` lists them")
            raise SpecError(f'the standard library has no "{name}"\n  help: {remedy}')
        paths = {name: paths[name]}
    steps = [_facts(path) for path in paths.values()]
    if as_json:
        common.print_json(steps)
    else:
        print("\n\n".join(map(_text, steps)))


def _facts(path: Path) -> dict[str, Any]:
    from pipeline.frontend.resolve.tasks.used_specs import public_params
    from pipeline.frontend.spec.loading import load_spec

    spec = load_spec(path).spec
    return {
        "name": f"std:{path.stem}",
        "description": spec.description.strip(),
        "inputs": [name for name, buffer in spec.buffers.items() if buffer.input],
        "outputs": [name for name, buffer in spec.buffers.items() if buffer.output],
        "params": {name: spec.params[name] for name in public_params(spec)},
        "file": str(path),
    }


def _text(step: dict[str, Any]) -> str:
    defaults = [f"{name} = {_default(value)}" for name, value in step["params"].items()]
    heading = f"{step['name']}  {', '.join(step['inputs'])} -> {', '.join(step['outputs'])}"
    if defaults:
        heading += f"  ({', '.join(defaults)})"
    return heading + "\n" + textwrap.indent(step["description"], "    ")


def _default(value: Any) -> str:
    return json.dumps(value["text"] if isinstance(value, dict) else value)
