"""The Python function that a spec names. It is only found here; a run imports it."""

from __future__ import annotations

from pathlib import Path

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.code.programs import existing_file
from pipeline.frontend.resolve.code.python_files import find_function
from pipeline.frontend.resolve.code.python_imports import module_files, with_imports
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.evaluation import evaluate_text
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op


def function_name(scope: Scope, raw: str, place: SpecPlace) -> op.FunctionName:
    text = known(evaluate_text(scope, raw, place))
    module, _, name = text.rpartition(":")
    is_file = module.lower().endswith(".py")
    if not name.isidentifier() or not (is_file or all(part.isidentifier() for part in module.split("."))):
        message = f'"{text}" does not name a function'
        raise Problem("function-syntax", message, 'write "steps.py:name" or "package.module:name"', place=place)
    folder = str(scope.folder.absolute())
    if not is_file:
        _note_files(scope, scope.folder, module_files(scope.folder, module))
        return op.FunctionName("module", module, name, folder)
    path: Path = existing_file(scope, scope.folder / module.replace("\\", "/"), place)
    find_function(path, name)
    _note_files(scope, path.parent, [path])
    return op.FunctionName("file", str(path.absolute()), name, folder)


def _note_files(scope: Scope, folder: Path, files: list[Path]) -> None:
    """What the function imports from beside it is part of the spec, for make, --resume and a cluster."""
    if unread := [file for file in files if file not in scope.resolution.files.python]:
        reached = with_imports(folder, unread)
        scope.resolution.files.python.update(reached)
        scope.resolution.files.add(*reached)
