"""`pipeline run` on a spec that has a batch.

`run` calls `run_batch` instead of all else it does, once `pipeline.batch.is_batch(spec)` is true.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import typer

from pipeline.batch import summary
from pipeline.batch.files.accounts import Accounts
from pipeline.batch.local import LocalCrew
from pipeline.batch.opening import open_batch
from pipeline.batch.running import Crew, ItemCounts, batch_run
from pipeline.cli import common
from pipeline.cli.running.clients import client_for
from pipeline.cli.running.progress import counted_progress
from pipeline.cli.running.wishes import RunWishes
from pipeline.cli.side_files import check_side_files
from pipeline.diagnostics import SpecError
from pipeline.engine.job import tuning_path
from pipeline.engine.machines import machines_for
from pipeline.formats import DataPath
from pipeline.frontend.resolve import NominalMachine, Request
from pipeline.ir.batch import label
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

_FAILURES_SHOWN = 20


def run_batch(spec: Path, request: Request, devices: Sequence[str], options: Options, wishes: RunWishes) -> None:
    machines = [wishes.machine] if wishes.machine else machines_for(devices, wishes.memory_limit)
    # The machine that submits to a cluster need not have a device.
    judge = NominalMachine() if wishes.scheduler else machines[0]
    assignment, graph, warnings = open_batch(spec, request, judge, wishes.keep_going, wishes.tuned)
    common.tell_diagnostics(warnings)
    assignment = replace(assignment, traced=bool(wishes.trace or wishes.report))
    with ExitStack() as stack:
        run = stack.enter_context(batch_run(assignment, graph, wishes.resume, _tell_of_waiting, judge))
        side_files = {"--trace": wishes.trace, "--report": wishes.report, "--depfile": wishes.depfile}
        accounts = list(map(run.accounts.of, assignment.batch.items())) if any(side_files.values()) else []
        if accounts:
            check_side_files(side_files, graph, accounts, tuning_path(spec))
        for line in summary.passed_over_notes(assignment.batch):
            common.tell(line)
        if wishes.resume:
            common.tell(summary.resume_text(run.tally))
        crew = _crew(stack, run.accounts, graph, machines, devices, options, wishes)
        with counted_progress("items", run.tally.total, run.tally.kept) as advance:
            tally = run.run(crew, wishes.keep_going, lambda now: advance(now.kept + now.done + len(now.failures)))
        effort = crew.effort()
    if wishes.depfile and not tally.failures:
        from pipeline.cli.running.depfile import write_rules

        write_rules(wishes.depfile, accounts, graph.place)
    if assignment.traced:
        from pipeline.cli.running.recording import write_stages

        said = summary.batch_text(tally, effort, run.output_files())
        write_stages(wishes.trace, wishes.report, spec.name, said, effort)
    _tell_failures(tally)
    if wishes.as_json:
        common.print_json(summary.batch_json(tally, effort, run.output_files()))
    else:
        for text in summary.printed_outputs(tally):
            print(text)
        common.tell(summary.batch_text(tally, effort, run.output_files()))
    if tally.failures:
        is_input = isinstance(tally.failures[0][1], SpecError) and not wishes.keep_going
        raise typer.Exit(common.WRONG if is_input else common.FAILED)


def _tell_of_waiting(stack: DataPath) -> None:
    common.tell(f"note: another run is gathering {stack}; waiting for it to end")


def _crew(
    stack: ExitStack,
    accounts: Accounts,
    graph: Graph,
    machines: list[OpenCLMachine],
    devices: Sequence[str],
    options: Options,
    wishes: RunWishes,
) -> Crew:
    assignment = accounts.assignment
    on_cluster = bool(wishes.workers or wishes.scheduler) and wishes.machine is None
    if assignment.batch.carried and (on_cluster or len(machines) > 1):
        common.tell(f'note: "{assignment.batch.carried[0]}" has carry, so the items run in order, on one device here')
        machines, on_cluster = machines[:1], False
    if not on_cluster:
        return stack.enter_context(closing(LocalCrew(assignment, machines, options, wishes.job_type)))
    from pipeline.batch.cluster.crew import ClusterCrew

    client = stack.enter_context(client_for(wishes))
    return ClusterCrew(
        client, assignment, replace(graph, files=accounts.spec_files), options, tuple(devices), wishes.memory_limit
    )


def _tell_failures(tally: ItemCounts) -> None:
    for item, error in tally.failures[:_FAILURES_SHOWN]:
        common.tell(f"failed: {label(item)}")
        if error.diagnostics:
            common.tell_diagnostics(error.diagnostics)
        else:
            common.tell(f"error: {error}")
    for item, error in tally.failures[_FAILURES_SHOWN:]:
        common.tell(f"failed: {label(item)}: {summary.cause(error).splitlines()[0]}")
