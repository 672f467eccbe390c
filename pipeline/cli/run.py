"""`pipeline run`."""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import common


def command(
    spec: common.Spec,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar="NAME=PATH", help="Write a buffer to this file.")
    ] = None,
    out_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The base of the spec's relative outputs.")
    ] = None,
    devices: common.Devices = None,
    as_json: common.Json = False,
    serial: common.Serial = False,
    no_fuse: common.NoFuse = False,
    no_reuse: common.NoReuse = False,
    no_prune: common.NoPrune = False,
    depfile: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a make rule for the outputs.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a timeline that Perfetto opens.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page about the run.")] = None,
) -> None:
    """Run a spec, and write its outputs.

    Example: pipeline run specs/segment.toml --input photo=cells.png --set sigma=3
    """
    from pipeline.cli.progress import progress_of
    from pipeline.job import Job, check_outputs_writable, resolve_on, save_outputs
    from pipeline.report import runs
    from pipeline.runtime.machine import OpenCLMachine

    machine = OpenCLMachine(devices or ())
    outcome = resolve_on(machine, spec, replace(common.request_from(sets, inputs, outputs, out_dir), needs_inputs=True))
    common.tell_diagnostics(outcome.warnings)
    graph, compiling = outcome.complete(), machine.build_seconds
    check_outputs_writable(graph)
    recording = None
    if trace or report:
        from pipeline.cli.recording import Recording

        recording = Recording(trace, report)
    options = common.options_from(serial, no_fuse, no_reuse, no_prune)
    job = Job(graph, machine, options, recording.watcher if recording else None)
    for warning in job.plan.warnings:
        common.tell(f"note: {warning}")
    with progress_of(job):
        result = job.run({})
    started = time.perf_counter()
    save_outputs(graph, result.outputs)
    seconds = (compiling + job.build_seconds, result.seconds, time.perf_counter() - started)
    record = runs.RunRecord(job.plan, result.outputs, result.launches, result.to_device, result.to_host, *seconds)
    if recording:
        recording.write(job, record)
    if depfile:
        from pipeline.cli.depfile import write_depfile

        write_depfile(depfile, [graph])
    if as_json:
        common.print_json(runs.run_json(record))
        return
    for text in runs.printed_outputs(record, whole=not sys.stdout.isatty()):
        print(text)
    common.tell(runs.run_summary(record))
