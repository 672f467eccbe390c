"""Find the spec that a `use` task names."""

from __future__ import annotations

import os
from pathlib import Path

from pipeline.diagnostics import Note, Problem, did_you_mean
from pipeline.frontend.resolve.code.programs import existing_file
from pipeline.frontend.resolve.context.resolution import Resolution
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.spec_files import STANDARD_LIBRARY, standard_specs
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.library.expansion import step_module
from pipeline.frontend.resolve.values.evaluation import evaluate_text
from pipeline.frontend.spec import models
from pipeline.frontend.spec.loading import LoadedSpec, shown_path
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.support import limits


def public_params(spec: models.Spec) -> list[str]:
    """A name with a leading underscore is the spec's own business."""
    return [name for name in spec.params if not name.startswith("_")]


def find_spec(scope: Scope, raw: str, place: SpecPlace) -> LoadedSpec:
    text = known(evaluate_text(scope, raw, place))
    path = _path_of(text, scope.folder)
    if text.startswith("std:") and text[4:] not in standard_specs():
        names = [f"std:{name}" for name in standard_specs()]
        raise Problem(
            "unknown-file", f'the standard library has no "{text[4:]}"', did_you_mean(text, names, "see `pipeline std`")
        )
    existing_file(scope, path, place)
    chain = [*scope.caller.chain, scope.loaded.path]
    real = [os.path.realpath(link) for link in chain]
    if os.path.realpath(path) in real:
        cycle = [*chain[real.index(os.path.realpath(path)) :], path]
        message = "these specs use each other: " + " -> ".join(map(shown_path, cycle))
        raise Problem("use-cycle", message, "remove one of the use tasks")
    if len(chain) > limits.USE_DEPTH:
        raise Problem("limit", f"specs use each other more than {limits.USE_DEPTH} deep", "merge some of them")
    try:
        loaded = scope.resolution.files.load(path)
    except Problem as problem:
        problem.notes = (Note(place.locate(), f'"{text}" is used here'),)
        raise
    if scope.resolution.budget.task_count + _expanded_size(scope.resolution, loaded, {}) > limits.TASKS:
        raise Problem("limit", f"with its uses expanded, the spec has more than {limits.TASKS:,} tasks", "use a loop")
    return loaded


def _path_of(text: str, folder: Path) -> Path:
    if text.startswith("std:"):
        return standard_specs().get(text[4:], STANDARD_LIBRARY / f"{text[4:]}.toml")
    return Path(shown_path(folder / text.replace("\\", "/")))


def _expanded_size(resolution: Resolution, loaded: LoadedSpec, sizes: dict[Path, int], depth: int = 0) -> int:
    """How many tasks a spec will become, counted without expanding it."""
    if loaded.path not in sizes:
        sizes[loaded.path] = total = 0
        pending = [] if step_module(loaded.spec) else list(loaded.spec.tasks)
        while pending:
            task = pending.pop()
            pending += task.body or ()
            total += 1
            if task.use is not None and depth < limits.USE_DEPTH:
                try:
                    used = resolution.files.load(_path_of(task.use, loaded.path.parent))
                except Problem:
                    continue  # reported when its turn comes
                total += _expanded_size(resolution, used, sizes, depth + 1)
        sizes[loaded.path] = total
    return sizes[loaded.path]
