"""A spec whose only task is `use = "std:NAME.py"` gets its tasks from the function `build` of that library module."""

from __future__ import annotations

import importlib
import re
from dataclasses import replace
from pathlib import Path

from pipeline.expr.values import UNKNOWN, Late
from pipeline.frontend.resolve.context.scope import Caller, Scope
from pipeline.frontend.resolve.context.spec_files import STANDARD_LIBRARY, library_file
from pipeline.frontend.resolve.library.arguments import check_given_inputs, is_given_too_much
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.frontend.spec import models
from pipeline.frontend.spec.loading import LoadedSpec

_MODULE = re.compile(r"std:((?:[a-z_]+/)*[a-z_0-9]+)\.py")
_CONDITIONS = ("_requires", "_ensures")


def step_module(spec: models.Spec) -> Path | None:
    """The file of the function that builds the spec's tasks, if one does."""
    if (
        len(spec.tasks) != 1
        or spec.tasks[0].keys != {"use"}
        or not (found := _MODULE.fullmatch(spec.tasks[0].use or ""))
    ):
        return None
    module = library_file(found[1], ".py")
    return module if module.is_file() and module.with_suffix(".toml").is_file() else None


def optional_inputs(spec: models.Spec) -> list[str]:
    """The inputs that a built step lets its caller leave out, as in `_optional = { text = "mask weights" }`."""
    listed = spec.params.get("_optional")
    return str(listed.get("text", "")).split() if isinstance(listed, dict) and step_module(spec) else []


def expand(scope: Scope, module: Path) -> tuple[LoadedSpec, Caller]:
    """The scope's spec with all that the function adds, and its caller with the late values that those name."""
    scope.resolution.files.add(module, STANDARD_LIBRARY / "rules.py")
    name = ".".join(("pipeline.std", *module.relative_to(STANDARD_LIBRARY).with_suffix("").parts))
    step, spec = StepBuilder(scope), scope.spec

    def build() -> None:
        if scope.is_root and scope.is_standard:
            check_given_inputs(scope)
        importlib.import_module(name).build(step)

    is_unbuilt = scope.findings.attempt(step.place, build) is UNKNOWN
    if is_unbuilt:
        _leave_unbuilt(scope, step)
    is_kept = step.tiling is not None and not is_unbuilt
    is_kept = is_kept and (scope.resolution.request.keeps_steps or is_given_too_much(scope))
    if is_kept:
        _leave_only_the_interface(spec, step)
    added = models.Spec.model_validate(step.tables)
    left_out = [name for name in optional_inputs(spec) if not step.is_given(name)]
    buffers = {name: model for name, model in spec.buffers.items() if name not in left_out} | added.buffers
    for name in spec.buffers.keys() & added.buffers.keys():
        buffers[name] = spec.buffers[name].model_copy(update=step.tables["buffers"][name])
    whole = {
        "params": spec.params | added.params | {name: _conditions(spec, added, name) for name in _CONDITIONS},
        "kernels": spec.kernels | added.kernels,
        "buffers": buffers,
        "tasks": added.tasks,
    }
    caller = replace(scope.caller, params={**(scope.caller.params or {}), **step.late_values}, is_unbuilt=is_unbuilt)
    caller = replace(caller, kept=step.tiling if is_kept else None)
    return replace(scope.loaded, spec=spec.model_copy(update=whole)), caller


def _leave_only_the_interface(spec: models.Spec, step: StepBuilder) -> None:
    step.tables["tasks"], step.tables["params"]["_ensures"] = [], []
    step.tables["buffers"] = {name: keys for name, keys in step.tables["buffers"].items() if name in spec.buffers}


def _conditions(spec: models.Spec, added: models.Spec, name: str) -> object:
    own = spec.params.get(name, [])
    return own + added.params[name] if isinstance(own, list) else own


def _leave_unbuilt(scope: Scope, step: StepBuilder) -> None:
    """The function ended early. Its requirements so far are still tested."""
    for name, model in scope.spec.buffers.items():
        if model.output and model.shape is None and model.like is None:
            step.buffer(name, shape=UNKNOWN, **({} if model.dtype else {"dtype": "{_unknown}"}))
    step.tables["params"]["_unknown"], step.late_values["_unknown"] = 0, UNKNOWN
    # No task is left to show that an argument reads an element.
    scope.findings.buffers_unknown |= any(isinstance(each, Late) for each in (scope.caller.params or {}).values())
    if not step.is_refused and scope.is_root:
        scope.findings.give_up_task(may_run=True)
