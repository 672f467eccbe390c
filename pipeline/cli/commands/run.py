"""`pipeline run`. Its annotations are not postponed, since typer would evaluate them several times over."""

import os
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import SpecError, TooLarge

if TYPE_CHECKING:
    from pipeline.report.runs import RunRecord

_CLEAN = "the sanitizer found nothing wrong"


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
    no_fold: common.NoFold = False,
    no_reuse: common.NoReuse = False,
    no_prune: common.NoPrune = False,
    no_tuning: common.NoTuning = False,
    memory_limit: common.MemoryLimit = None,
    depfile: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a make rule for the outputs.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a timeline that Perfetto opens.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page about the run.")] = None,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Check every memory access, on a slow simulator: use small sizes.")
    ] = False,
    timeout: common.Timeout = None,
    resume: Annotated[bool, typer.Option("--resume", help="Skip the items or tiles that are done.")] = False,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Go on after an item of a batch fails.")] = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Share items or tiles among N processes.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Share them among the workers of a Dask scheduler.")
    ] = None,
) -> None:
    """Run a spec, and write its outputs.

    Example: pipeline run specs/segment.toml --input photo=cells.png --set sigma=3
    """
    from pipeline.batch import is_batch
    from pipeline.cli.running.checking import checked_graph
    from pipeline.cli.running.progress import progress_of
    from pipeline.cli.running.wishes import RunWishes
    from pipeline.engine.job import Job, resolve_on, save_outputs, tuning_path
    from pipeline.engine.machines import machines_for, sole_machine
    from pipeline.engine.unfinished import unfinished_folder
    from pipeline.report.runs import RunRecord
    from pipeline.support.amounts import memory_limit_of

    request = replace(common.request_from(sets, inputs, outputs, out_dir), needs_inputs=True)
    options = common.options_from(serial, no_fuse, no_fold, no_reuse, no_prune)
    limit = memory_limit_of(memory_limit, "--memory-limit")
    if workers and scheduler:
        raise SpecError("both --workers and --scheduler are given\n  help: keep one; a scheduler has its own workers")
    with ExitStack() as stack:
        # A scheduler's workers choose among their own devices, and the simulator must be the only one loaded.
        machines = machines_for(() if scheduler or sanitize else devices or (), limit)
        machine, job_type = sole_machine(devices or (), machines), Job
        if sanitize:
            from pipeline.cli.running.sanitizing import SanitizedJob
            from pipeline.runtime.sanitizer.simulator import simulator

            machine, job_type = stack.enter_context(simulator()), SanitizedJob
            machine.memory_limit, machines = limit, [machine]
        if trace or report or depfile:
            from pipeline.cli.side_files import side_file
            from pipeline.frontend.resolve import NominalMachine

            on_device = replace(request, machine=NominalMachine() if scheduler else machine)
            trace, report, depfile = (path and side_file(spec, on_device, path) for path in (trace, report, depfile))
        simulated = machine if sanitize else None
        wishes = RunWishes(
            resume,
            keep_going,
            workers,
            scheduler,
            as_json,
            depfile,
            simulated,
            job_type,
            not no_tuning,
            trace,
            report,
            limit,
        )
        if is_batch(spec):
            from pipeline.cli.guard.responder import advise
            from pipeline.cli.running.batches import run_batch

            advise("note: the items that were finished are kept, and --resume goes on from there")
            run_batch(spec, request, devices or (), options, wishes)
            return
        if keep_going:
            raise SpecError(f"--keep-going is for batches, and {spec} has no [batch]\n  help: leave --keep-going out")
        if scheduler and not sanitize:
            from pipeline.cli.running.tiled import run_on_scheduler

            run_on_scheduler(spec, request, devices or (), options, wishes)
            return
        graph = checked_graph(spec, resolve_on(machine, spec, request, tuned=not no_tuning), wishes)
        compiling = machine.build_seconds
        recording = None
        if trace or report:
            from pipeline.cli.running.recording import Recording

            recording = Recording(trace, report)
        try:
            job = job_type(graph, machine, options, recording.watcher if recording else None)
        except TooLarge:
            from pipeline.cli.running.tiled import run_tiled

            run_tiled(spec, request, machines, options, wishes)
            if sanitize:
                common.tell(_CLEAN)
            return
        for_tiles = {"--resume": resume, "--workers": workers, "another --device": len(machines) > 1}
        if idle := [option for option, value in for_tiles.items() if value]:
            common.tell(f"note: the data fits on the device, so there are no tiles for {' or '.join(idle)}")
        if any(os.path.isdir(unfinished_folder(output.path)) for output in graph.outputs.values() if output.path):
            from pipeline.cli.running.tiled import discard_earlier_tiles

            discard_earlier_tiles(spec, graph, resume)
        for warning in job.plan.warnings:
            common.tell(f"note: {warning}")
        with progress_of(job):
            result = job.run({})
    started = time.perf_counter()
    save_outputs(graph, result.outputs)
    seconds = (compiling + job.build_seconds, result.seconds, time.perf_counter() - started)
    record = RunRecord(job.plan, result.outputs, result.launches, result.to_device, result.to_host, *seconds)
    if recording:
        recording.write(job, record)
    if depfile:
        from pipeline.cli.running.depfile import write_depfile

        write_depfile(depfile, [graph], None if no_tuning else tuning_path(spec))
    _show(record, as_json)
    if sanitize:
        common.tell(_CLEAN)


def _show(record: "RunRecord", as_json: bool) -> None:
    from pipeline.report import runs

    if as_json:
        common.print_json(runs.run_json(record))
        return
    for text in runs.printed_outputs(record, whole=not sys.stdout.isatty()):
        print(text)
    common.tell(runs.run_summary(record))
