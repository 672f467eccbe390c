"""`pipeline build`."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import Problem, RunError, SpecError

if TYPE_CHECKING:
    from pipeline.frontend.resolve.survey import SurveyedProgram


def command(
    spec: common.Spec,
    out_dir: Annotated[Path, typer.Option(metavar="DIR", help="Where to write NAME.bin.", show_default=False)],
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
) -> None:
    """Compile each of a spec's programs to a binary, which `binary =` loads with no source.

    Example: pipeline build specs/heat.toml --out-dir build
    """
    from pipeline.cli.side_files import check_replaceable
    from pipeline.engine.job import resolve_on
    from pipeline.frontend.resolve.survey import survey_programs
    from pipeline.ir.binaries import MAGIC, Binary, binary_bytes
    from pipeline.runtime.build.programs import binary_of
    from pipeline.runtime.machine import OpenCLMachine
    from pipeline.support.files import replacing

    machine, request = OpenCLMachine(devices or ()), common.request_from(sets, inputs)
    common.tell_diagnostics(resolve_on(machine, spec, request, tuned=False).warnings)
    surveyed = survey_programs(spec, replace(request, machine=machine))
    wanted = [found for found in surveyed if not found.program.builtin]
    built = machine.build_all(
        [(found.program.name, found.device) for found in wanted],
        {found.program.name: found.program for found in wanted},
    )
    paths = [out_dir / _file_name(found, wanted) for found in wanted]
    for path in paths:
        check_replaceable("--out-dir", path, "a binary from `pipeline build`", MAGIC)
    try:
        # No file takes the place of an earlier one until all are written.
        with ExitStack() as finished:
            for path, (program, name, info) in zip(paths, wanted, strict=True):
                device = machine.devices[name]
                binary = Binary(binary_of(built[program.name, name]), info, device.name, device.driver)
                finished.enter_context(replacing(path)).write_bytes(binary_bytes(binary))
    except Problem as problem:
        raise RunError(f"{problem.message}\n  help: {problem.help}") from None
    for path in paths:
        print(path)
    if not paths:
        common.tell("note: the spec has no program to build")


def _file_name(found: SurveyedProgram, everything: list[SurveyedProgram]) -> str:
    """NAME.bin, or NAME.DEVICE.bin for a program that runs on several devices."""
    program = found.program
    several = sum(other.program.name == program.name for other in everything) > 1
    name = f"{program.name}.{found.device}.bin" if several else f"{program.name}.bin"
    if set(name) & set("/\\\0"):
        problem = Problem("output-write", f'"{name}" cannot be the name of a file', "rename the program or its device")
        raise SpecError([problem.at(program.place)])
    return name
