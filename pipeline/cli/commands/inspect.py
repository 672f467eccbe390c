"""`pipeline inspect`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipeline.cli import common
from pipeline.diagnostics import size_text

if TYPE_CHECKING:
    from pipeline.ir.graph import Graph
    from pipeline.runtime.machine import OpenCLMachine

_Facts = dict[tuple[str, str, str], dict[str, Any]]  # by program, kernel and device


def command(
    spec: common.Spec,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
    as_json: common.Json = False,
) -> None:
    """Compile a spec's kernels, and show their signatures, limits and launch sizes. Nothing runs.

    Example: pipeline inspect specs/heat.toml --set n=1000
    """
    from pipeline.engine.job import resolve_on
    from pipeline.frontend.resolve.survey import survey_programs
    from pipeline.runtime.machine import OpenCLMachine
    from pipeline.runtime.profile.inspection import kernel_facts

    machine, request = OpenCLMachine(devices or ()), common.request_from(sets, inputs)
    outcome = resolve_on(machine, spec, request)
    common.tell_diagnostics(outcome.warnings)
    surveyed = survey_programs(spec, replace(request, machine=machine))
    programs = {found.program.name: found.program for found in surveyed}
    built = machine.build_all([(found.program.name, found.device) for found in surveyed], programs)
    facts = {
        (program.name, name, device): kernel_facts(
            program.name, kernel, built[program.name, device], machine.devices[device]
        )
        for program, device, info in surveyed
        for name, kernel in info.kernels.items()
    }
    if outcome.graph is None:
        common.tell(f"note: launch sizes are left out, since {outcome.unchecked[0].message}")
    else:
        _add_launches(facts, outcome.graph, machine)
    if as_json:
        common.print_json(list(facts.values()))
    elif facts:
        print("\n\n".join(map(_text, facts.values())))
    else:
        common.tell("note: the spec has no kernels")


def _add_launches(facts: _Facts, graph: Graph, machine: OpenCLMachine) -> None:
    """Also adds the kernels of used specs, and those that are generated from compute statements."""
    from pipeline.engine.job import Job
    from pipeline.ir.plan import launches_of
    from pipeline.planner import Options
    from pipeline.runtime.profile.inspection import kernel_facts, launch_facts

    job = Job(graph, machine, Options(overlap=False, fold=False))  # as --serial, which keeps users' kernels apart
    for number, launch in launches_of(job.plan.steps):
        program, kernel, device = launch.program, launch.kernel, launch.origin.device
        key = (program, kernel.name, device)
        if key not in facts:
            built = machine.build_all([(program, device)], job.plan.graph.programs)[program, device]
            facts[key] = kernel_facts(program, kernel, built, machine.devices[device])
        facts[key]["launches"].append(launch_facts(launch, job.plan.geometry[number]))
    job.close()


def _text(facts: dict[str, Any]) -> str:
    def memory(key: str) -> str:
        return "unknown" if facts[key] is None else size_text(facts[key])

    access = [f"{parameter['name']}: {parameter['access']}" for parameter in facts["parameters"] if parameter["access"]]
    groups = (
        f"at most {facts['max_work_group_size'] or 'unknown'}, "
        f"best a multiple of {facts['preferred_multiple'] or 'unknown'}"
    )
    rows = [
        ("signature", facts["signature"]),
        ("access", ", ".join(access) or "no buffers"),
        ("work-groups", groups + (f"; it requires {facts['required_local']}" if facts["required_local"] else "")),
        ("memory", f"private {memory('private_memory')}, local {memory('local_memory')}"),
        *(("launch", _launch_text(launch, facts["parameters"])) for launch in facts["launches"]),
    ]
    heading = f"{facts['program']}.{facts['kernel']} on {facts['device']}"
    return "\n".join([heading, *(f"  {key:<12} {text}" for key, text in rows)])


def _launch_text(launch: dict[str, Any], parameters: list[dict[str, Any]]) -> str:
    if launch["ranges"] is None:
        sizes = "sized during the run"
    else:
        sizes = ", then ".join(
            " ".join(f"{key} {list(value)}" for key, value in piece.items() if value) for piece in launch["ranges"]
        )
    general = {parameter["name"]: parameter["access"] for parameter in parameters}
    special = ", ".join(f"{name}: {access}" for name, access in launch["access"].items() if access != general[name])
    return f"{launch['task']}: {sizes or 'empty, so skipped'}" + (f" (here {special})" if special else "")
