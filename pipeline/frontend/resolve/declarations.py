"""Open a spec as a scope, and see its declarations through."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem, did_you_mean, those_of
from pipeline.expr.values import UNKNOWN, Value
from pipeline.frontend.resolve.batch.presence import refuse_batch_keys, with_keys_as_params
from pipeline.frontend.resolve.buffers import layouts
from pipeline.frontend.resolve.buffers.contents import initialise
from pipeline.frontend.resolve.code.programs import define_program
from pipeline.frontend.resolve.compute.requirements import ENSURES
from pipeline.frontend.resolve.context.definitions import BATCH, Key
from pipeline.frontend.resolve.context.resolution import Resolution
from pipeline.frontend.resolve.context.scope import Caller, Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.context.varying import as_variables
from pipeline.frontend.resolve.library.expansion import expand, step_module
from pipeline.frontend.resolve.values.buffer_views import is_pending
from pipeline.frontend.resolve.values.element_reads import reads_elements
from pipeline.frontend.resolve.values.evaluation import evaluate, evaluate_integer, evaluate_text, known_now
from pipeline.frontend.resolve.values.name_checks import check_name
from pipeline.frontend.spec import models
from pipeline.frontend.spec.fields import is_text_table
from pipeline.frontend.spec.loading import LoadedSpec
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.support.amounts import bytes_in


def open_scope(resolution: Resolution, loaded: LoadedSpec, caller: Caller) -> Scope:
    loaded, clashes = with_keys_as_params(loaded)
    scope = Scope(resolution, loaded, caller, _define)
    for name in clashes:
        problem = Problem("name-clash", f'the batch key "{name}" is also a param or a buffer', "rename one of them")
        resolution.findings.report(problem, (scope.place / "batch" / name).key)
    if not (scope.is_root and scope.spec.batch):
        refuse_batch_keys(scope)
    resolution.files.add(loaded.path)
    for diagnostic in loaded.diagnostics:
        resolution.findings.diagnostics[diagnostic.within(caller.notes)] = None
    for section, names in (("params", scope.spec.params), ("buffers", scope.spec.buffers)):
        for name in names:
            resolution.findings.attempt((scope.place / section / name).key, check_name, name)
    for name in scope.spec.params.keys() & scope.spec.buffers.keys():
        problem = Problem("name-clash", f'"{name}" is both a param and a buffer', "rename one of them")
        resolution.findings.report(problem, (scope.place / "buffers" / name).key)
    if scope.is_root:
        _check_request(scope)
        resolution.devices.filters[DEFAULT_DEVICE] = (DeviceFilter(), scope.place)
    for name, model in scope.spec.devices.items():
        if scope.is_root or name != DEFAULT_DEVICE:
            place = scope.place / "devices" / name
            resolution.devices.filters[scope.prefix + name] = (_device_filter(scope, model, place), place.key)
    if module := step_module(loaded.spec):
        interface = scope
        scope = Scope(resolution, *expand(interface, module), _define)
        scope.names.used |= interface.names.used
    return scope


def close_scope(scope: Scope, parent: op.Origin, skip: Collection[str] = ()) -> list[op.Operation]:
    """Check the declarations that no task reached, and give the operations that start each buffer off."""
    scope.flow.variables = {}
    for name in scope.spec.params:
        scope.definitions[Key("param", name)]
    for name in scope.spec.kernels:
        scope.definitions[Key("program", name, scope.caller.device)]
    for name in (name for name, model in scope.spec.buffers.items() if model.is_calibrated):
        if not is_pending(scope, name):
            scope.definitions[Key("calibration", name)]
    operations: list[op.Operation] = []
    for name in [*scope.spec.buffers, *scope.names.assigned]:
        place = scope.names.assigned.get(name) or (scope.place / "buffers" / name).key
        if is_pending(scope, name) and (scope.findings.buffers_unknown or scope.findings.has_errors()):
            continue  # the statement that would have assigned it may be the one at fault
        if name not in skip:
            origin = op.Origin(
                scope.prefix + name, place, parent.when, parent.device, parent.within, parent.after, starts_buffer=True
            )
            started = scope.findings.attempt(place, initialise, scope, name, origin)
            operations += [] if started is UNKNOWN else started
    return operations


def _check_request(scope: Scope) -> None:
    request = scope.resolution.request
    inputs = [name for name, model in scope.spec.buffers.items() if layouts.has_input(model)]
    settable = [name for name in scope.spec.params if scope.spec.batch.get(name) not in ("files", "slices")]
    for kind, given, known in (("param", request.params, settable), ("input", request.inputs, inputs)):
        for name in given:
            if name not in known and not scope.loaded.damaged:
                remedy = did_you_mean(name, known, those_of("it", f"{kind}s", known))
                problem = Problem(f"unknown-{kind}", f'the spec has no {kind} "{name}"', remedy)
                scope.findings.report(problem, scope.place / ("params" if kind == "param" else "buffers"))


def _define(scope: Scope, key: Key) -> Any:
    if key.kind == "program":
        return define_program(scope, key.name, key.device)
    if key.kind == "calibration":
        from pipeline.frontend.resolve.buffers.calibrations import define_calibration

        return define_calibration(scope, key.name)
    if key == BATCH:
        from pipeline.frontend.resolve.batch.keys import define_batch

        return define_batch(scope)
    return {
        "sweep": _define_sweep,
        "param": _define_param,
        "type": layouts.define_type,
        "shape": layouts.define_shape,
        "source": layouts.define_source,
        "values": layouts.define_values,
    }[key.kind](scope, key.name)


def _define_param(scope: Scope, name: str) -> Value:
    raw, place = scope.spec.params[name], scope.place / "params" / name
    if name in (scope.caller.params or {}):
        return (scope.caller.params or {})[name]
    if ("params", name) in scope.loaded.damaged or ("batch", name) in scope.loaded.damaged:
        raise Undetermined
    if name == ENSURES:
        return UNKNOWN  # its conditions are on arrays, and have no value on the host
    if name in scope.spec.batch:
        from pipeline.frontend.resolve.batch.keys import define_key

        return define_key(scope, name)
    if scope.is_root and name in scope.resolution.request.params:
        raw = _as_toml(scope.resolution.request.params[name], is_text_table(raw))
    value = evaluate(scope, raw, place)
    varying = scope.resolution.request.varying
    if scope.is_root and name in varying and value is not UNKNOWN:
        return as_variables(name, value)
    # A param of a used spec may follow one that the caller binds to a loop index.
    follows_item = (scope.spec.batch or varying) and not reads_elements(value)
    return known_now(value, "a param") if scope.is_root and not follows_item else value


def _define_sweep(scope: Scope, name: str) -> Any:
    from pipeline.frontend.resolve.batch.keys import define_sweep

    raw, given = scope.spec.batch[name], scope.resolution.request.params
    if name in given:
        raw = _as_toml(
            given[name], isinstance(raw, list) and all(map(is_text_table, raw)) and isinstance(given[name], str)
        )
    return define_sweep(scope, name, raw)


def _as_toml(given: Any, is_text: bool) -> Any:
    """A caller's value for a param, as the spec would have written it."""
    if isinstance(given, np.ndarray | np.generic):
        given = given.tolist()
    if isinstance(given, list | tuple | range):
        return [_as_toml(item, is_text and isinstance(item, str)) for item in given]
    if is_text or isinstance(given, Path):
        return {"text": str(given).replace("{", "{{").replace("}", "}}")}
    if isinstance(given, str):
        return {"true": True, "false": False}.get(given.strip(), given)
    if not isinstance(given, int | float) and not is_text_table(given):
        raise Problem(
            "wrong-type", f"a param cannot be set to a {type(given).__name__}", "give a number, a list or text"
        )
    return given


def _device_filter(scope: Scope, model: models.DeviceTable, place: SpecPlace) -> DeviceFilter:
    def or_none(value: Any) -> Any:
        return None if value is UNKNOWN else value

    def text(key: str) -> Any:
        raw = getattr(model, key)
        return None if raw is None else or_none(evaluate_text(scope, raw, place / key))

    memory = model.min_memory
    if isinstance(memory, str) and (nbytes := bytes_in(memory)) is not None:
        memory = nbytes
    return DeviceFilter(
        model.type,
        text("name"),
        text("vendor"),
        (model.extensions,) if isinstance(model.extensions, str) else tuple(model.extensions or ()),
        None if memory is None else or_none(evaluate_integer(scope, memory, place / "min_memory", "min_memory")),
        None if model.index is None else or_none(evaluate_integer(scope, model.index, place / "index", "index")),
    )
