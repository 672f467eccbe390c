"""A spec taken all the way to an executor. The command line and the Python API both go through here."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline import formats
from pipeline.diagnostics import Problem, RunError, SpecError, did_you_mean, listing
from pipeline.expr.values import Variables
from pipeline.frontend.resolve import Outcome, Request, resolve
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.runtime.execute.building import plan_and_build
from pipeline.runtime.execute.executor import Executor, Result
from pipeline.runtime.execute.state import Watcher
from pipeline.runtime.fitting import DriverLimits, until_it_fits
from pipeline.runtime.group_limits import exceeded_limits
from pipeline.runtime.machine import OpenCLMachine


def tuning_path(spec: Path) -> Path:
    return spec.parent / f"{spec.stem}.tuning.json"


def _resolve_to_fit(machine: OpenCLMachine, path: Path, request: Request) -> Outcome:
    """Lowers `device.max_work_group_size` where that mends a group which is too large for its kernel."""

    def attempt(limits: DriverLimits) -> tuple[Outcome, DriverLimits]:
        machine.group_limits = limits.groups
        outcome = resolve(path, request)
        if outcome.graph is None or not machine.launching:
            return outcome, limits  # so the first outcome stands
        return outcome, DriverLimits(exceeded_limits(outcome.graph, machine))

    outcome, limits = until_it_fits(attempt, DriverLimits(machine.group_limits))
    machine.group_limits = limits.groups
    return outcome


def resolve_tuned(machine: OpenCLMachine, path: Path, request: Request, tuned: bool = True) -> Outcome:
    """Resolve a spec with what `pipeline tune` has stored beside it, if `tuned`. Errors stay in the outcome."""
    request = replace(request, machine=machine)
    outcome, file = _resolve_to_fit(machine, path, request), tuning_path(path)
    if not tuned or outcome.graph is None or not os.path.exists(file):
        return outcome
    from pipeline.frontend.resolve.tuning.apply import with_tuning

    return with_tuning(outcome, path, request, file, device_keys(machine, outcome.graph))


def device_keys(machine: OpenCLMachine, graph: Graph) -> dict[str, str]:
    """What tells a graph's devices from others on any machine. Their addresses do not."""
    return {name: f"{machine.devices[name].name}; {machine.devices[name].driver}" for name in graph.targets}


def resolve_on(machine: OpenCLMachine, path: Path, request: Request, tuned: bool = True) -> Outcome:
    """Raises SpecError for the spec's mistakes, and RunError if the machine has no working runtime."""
    outcome = resolve_tuned(machine, path, request, tuned)
    if outcome.errors:
        spec_is_fine = all(error.code == "no-runtime" for error in outcome.errors)
        raise (RunError if spec_is_fine else SpecError)(outcome.diagnostics)
    return outcome


class Job:
    """A graph, planned, built and bound for one set of shapes."""

    def __init__(self, graph: Graph, machine: OpenCLMachine, options: Options, watcher: Watcher | None = None) -> None:
        started = time.perf_counter()
        check_choices(graph, machine)
        if any(file.suffix.lower() == ".py" and not is_standard(file) for file in graph.files):
            from pipeline.frontend.user_code import forget_edited  # its import costs a command the quick way out

            forget_edited(graph.files)
        self.graph = graph
        self.executor = Executor(plan_and_build(graph, options, machine), machine, watcher)
        self.plan = self.executor.plan
        self.build_seconds = time.perf_counter() - started

    def run(self, inputs: Mapping[str, Any], to_host: bool = True, variables: Variables | None = None) -> Result:
        return self.executor.run(inputs, to_host, variables)

    def close(self) -> None:
        self.executor.close()


def check_choices(graph: Graph, machine: OpenCLMachine) -> None:
    for name in machine.choices.keys() - set(graph.devices):
        remedy = did_you_mean(name, graph.devices, f"its devices are {listing(graph.devices)}")
        raise SpecError([Problem("unknown-device", f'the spec has no device "{name}"', remedy).at(graph.place)])


def check_outputs_writable(graph: Graph) -> None:
    """Find a folder that cannot be written before the work starts."""
    for output in graph.outputs.values():
        try:
            if output.path is not None:
                formats.check_destination(output.path)
        except Problem as problem:
            raise SpecError([problem.at(output.place)]) from None


def save_outputs(graph: Graph, arrays: Mapping[str, Any]) -> None:
    """Write every output that has a path. If one fails, none replaces an earlier file."""
    files = {name: output for name, output in graph.outputs.items() if output.path is not None}
    try:
        formats.save(
            [(output.path, arrays[name]) for name, output in files.items() if output.path],
            {output.path: output.columns for output in files.values() if output.path and output.columns},
            {output.path: output.storage for output in files.values() if output.path},
        )
    except Problem as problem:
        culprits = [output for output in files.values() if output.path and output.path.file.name in problem.message]
        raise RunError([problem.at(culprits[0].place if culprits else graph.place)]) from None
