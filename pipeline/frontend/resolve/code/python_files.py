"""What the text of a Python file shows of a function in it. Nothing is run, so only certain mistakes are raised."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from pathlib import Path

from pipeline.diagnostics import Location, Note, Problem, did_you_mean, listing, those_of
from pipeline.frontend.spec.loading import shown_path
from pipeline.frontend.spec.positions import SpecPlace

# A module that mentions one of these may have names that its text does not show.
_DYNAMIC = frozenset({"*", "globals", "vars", "locals", "exec", "setattr", "__getattr__"})


def find_function(path: Path, name: str) -> ast.FunctionDef | None:
    """The function's definition, or None if the text does not settle what the name stands for."""
    try:
        module = ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        place = Location(shown_path(path), error.lineno or 1, max(1, error.offset or 1))
        raise Problem("python-import", f"this is not Python: {error.msg}", "mend the file", place=place) from None
    except (OSError, ValueError, RecursionError, MemoryError):
        return None
    mentioned = list(_names(module))
    if _DYNAMIC.intersection(mentioned):
        return None
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    if name not in mentioned:
        remedy = did_you_mean(name, functions, those_of("it", "functions", functions))
        raise Problem("python-import", f'"{shown_path(path)}" has no function "{name}"', remedy)
    found = functions.get(name)
    return found if found and not found.decorator_list and mentioned.count(name) == 1 else None


def _names(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name


def keyword_problems(path: Path, function: ast.FunctionDef, given: Collection[str], task: SpecPlace) -> list[Problem]:
    """What would go wrong in calling the function with a task's args."""
    arguments = function.args
    notes = [Note(Location(shown_path(path), function.lineno), f"{function.name} is defined here")]
    named = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
    positional = [*arguments.posonlyargs, *arguments.args]
    needed = positional[: len(positional) - len(arguments.defaults)]
    needed += [name for name, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    problems = [
        Problem(
            "unknown-parameter",
            f'{function.name} has no parameter "{name}"',
            did_you_mean(name, named, those_of("it", "parameters", named)),
            place=(task / "args" / name).key,
            notes=notes,
        )
        for name in given
        if name not in named and arguments.kwarg is None
    ]
    missing = [f'"{argument.arg}"' for argument in needed if argument.arg not in given]
    if len(missing) > len(problems):
        message = f"nothing is given for {function.name}'s {listing(missing)}"
        problems.append(Problem("argument-count", message, "add it to args", place=task / "python", notes=notes))
    return problems
