"""`pipeline debug`."""

from __future__ import annotations

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli import common
from pipeline.diagnostics import PipelineError, counted, listing

if TYPE_CHECKING:
    from pipeline.debugging.mirror import Mirror
    from pipeline.debugging.rows import BufferRow
    from pipeline.frontend.resolve import Request
    from pipeline.ir.graph import Graph


def command(
    spec: common.Spec,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
    as_json: common.Json = False,
    stop_on_nan: Annotated[
        bool, typer.Option("--stop-on-nan", help="Fail at the first task that makes NaN or infinity of finite data.")
    ] = False,
    until: Annotated[str | None, typer.Option(metavar="TASK", help="Stop after this task.")] = None,
    folder: Annotated[
        Path | None, typer.Option("--dump", metavar="DIR", help="Write each row's buffer, with a picture.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Fail at the first task whose results differ on this device.")
    ] = None,
    timeout: common.Timeout = None,
) -> None:
    """Run the tasks one by one, and show what each writes. No output is written.

    Example: pipeline debug specs/heat.toml --set n=128 --stop-on-nan --dump seen
    """
    from pipeline.debugging.dumps import Dump
    from pipeline.debugging.probes import watched_tasks, with_probes
    from pipeline.debugging.rows import RowTable
    from pipeline.debugging.session import Session
    from pipeline.engine.job import resolve_on
    from pipeline.runtime.machine import OpenCLMachine

    machine, request = OpenCLMachine(devices or ()), replace(common.request_from(sets, inputs), needs_inputs=True)
    # Each device has a tuning of its own, and two tunings may give a buffer different contents.
    outcome = resolve_on(machine, spec, request, tuned=against is None)
    common.tell_diagnostics(outcome.warnings)
    graph = with_probes(outcome.complete(), until)
    if outcome.batch:
        common.tell("note: only the first item of the batch is run")
    tasks = watched_tasks(graph)
    table, steps = RowTable(tasks), list[dict[str, Any]]()

    def receive(row: BufferRow) -> None:
        if not as_json:
            print(*([] if steps else [table.heading()]), table.line(row), sep="\n", flush=True)
        steps.append(row.as_json())
        if dump:
            dump.write(row)

    with ExitStack() as stack:
        mirror = None if against is None else stack.enter_context(closing(_mirror(spec, request, graph, against)))
        session = Session(graph, machine, receive, folder is not None, stop_on_nan, mirror)
        dump = Dump(folder, graph, 2 * sum(len(task.written) for task in tasks)) if folder else None
        try:
            session.run()
        finally:
            if as_json:
                common.print_json({"steps": steps, "culprit": session.culprit and session.culprit.task})
            written = [f"{counted(dump.count, 'buffer')} written to {folder}"] if dump else []
            for note in [*session.notes(), *written]:
                common.tell(f"note: {note}")
            common.tell_diagnostics([session.culprit.diagnostic] if session.culprit else [])
    if session.has_failed:
        raise typer.Exit(common.FAILED)
    if stop_on_nan:
        common.tell("no task made NaN or infinity out of finite data")
    if mirror:
        common.tell(f"every task gave the same on {mirror.device_names[1]}, but for rounding")


def _mirror(spec: Path, request: Request, first: Graph, selector: str) -> Mirror:
    from pipeline.debugging.mirror import Mirror
    from pipeline.engine.job import resolve_on
    from pipeline.runtime.machine import OpenCLMachine

    machine = OpenCLMachine([f"{name}={selector}" for name in first.devices])
    try:
        second = resolve_on(machine, spec, request, tuned=False).complete()
        mirror = Mirror(first, second, machine)
    except PipelineError:
        common.tell(f'note: on the second device, "{selector}":')
        raise
    if {each.identity for each in first.targets.values()} == {each.identity for each in second.targets.values()}:
        common.tell("note: both runs are on one device, so only results that change from run to run will differ")
    if left_out := [*mirror.lacking_tasks, *mirror.unlike_buffers]:
        common.tell(f"note: not compared, since the spec makes them depend on the device: {listing(left_out)}")
    return mirror
