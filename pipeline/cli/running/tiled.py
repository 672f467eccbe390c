"""`pipeline run` on a spec whose buffers do not fit on the device."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.cli import common
from pipeline.cli.guard.responder import advise
from pipeline.cli.running.checking import checked_graph
from pipeline.cli.running.clients import client_for
from pipeline.cli.running.progress import counted_progress
from pipeline.cli.running.wishes import RunWishes
from pipeline.diagnostics import PipelineError, listing, size_text
from pipeline.engine.effort import DeviceWork
from pipeline.engine.errors import problems_at
from pipeline.engine.job import resolve_on, tuning_path
from pipeline.frontend.resolve import Request, resolve
from pipeline.ir.account import Account
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.report.diagnostics import short_path
from pipeline.report.runs import array_text, counted, json_values, seconds_text
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Shape
from pipeline.tiles.members import members_of
from pipeline.tiles.opening import held_whole, tiled_plan
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.resuming.kept_runs import KeptRun, discard_unfinished, kept_run
from pipeline.tiles.running.crews import Devices, TileCrew
from pipeline.tiles.running.outputs import deliver, output_shapes
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.sweeping import Sweeping


def run_tiled(
    spec: Path, request: Request, machines: Sequence[OpenCLMachine], options: Options, wishes: RunWishes
) -> None:
    """On this machine's devices, in this process or in `wishes.workers` others."""
    started, request = time.perf_counter(), replace(request, keeps_steps=True)

    def graph_on(machine: OpenCLMachine) -> Graph:
        return resolve_on(machine, spec, request, wishes.tuned).complete()

    members = members_of(machines, graph_on, options, common.tell)

    @contextmanager
    def crew_for(stores: Stores) -> Iterator[TileCrew]:
        if not wishes.workers or wishes.machine:
            yield Devices(stores, members, wishes.job_type)
            return
        with client_for(wishes) as client:
            from pipeline.batch.cluster.tiles import ClusterTiles, pack_tiles

            choices = [f"{name}={choice}" for each in members for name, choice in each.machine.choices.items()]
            with closing(ClusterTiles(client, pack_tiles(stores, spec, request, choices, wishes.tuned))) as crew:
                yield crew

    _run_plan(members[0].plan, spec, request, crew_for, wishes, started)


def run_on_scheduler(spec: Path, request: Request, choices: Sequence[str], options: Options, wishes: RunWishes) -> None:
    """Whether or not the data would fit here: this machine need have no device."""
    started, request = time.perf_counter(), replace(request, keeps_steps=True)
    with client_for(wishes) as client:
        from pipeline.batch.cluster.tiles import ClusterMachine, ClusterTiles, pack_tiles

        outcome = resolve(spec, replace(request, machine=ClusterMachine(client, choices, wishes.memory_limit)))
        graph = checked_graph(spec, outcome, wishes)

        def crew_for(stores: Stores) -> AbstractContextManager[TileCrew]:
            return closing(ClusterTiles(client, pack_tiles(stores, spec, request, choices, wishes.tuned)))

        _run_plan(tiled_plan(graph, options, {}), spec, request, crew_for, wishes, started)


def _run_plan(
    plan: TiledPlan,
    spec: Path,
    request: Request,
    crew_for: Callable[[Stores], AbstractContextManager[TileCrew]],
    wishes: RunWishes,
    started: float,
) -> None:
    graph = plan.graph
    for note in held_whole(plan):
        common.tell(f"note: {note}")
    account = Account.of(graph, tuning_path(spec) if wishes.tuned else None, request.params)
    paths = account.outputs
    with problems_at(graph.place), kept_run(plan, spec, account, wishes.resume, _tell_of_waiting) as run:
        record, kept = run.record, run.record.tiles_done
        if wishes.resume:
            done = f"{kept:,} of {counted(record.tiles_in_all, 'tile')} are done"
            common.tell(f"resuming: starting again, because {run.refusal}" if run.refusal else f"resuming: {done}")
        with _saying_what_is_kept(run):
            with crew_for(run.stores) as crew, counted_progress("tiles", record.tiles_in_all, kept) as advance:
                planned = time.perf_counter()  # with the wait for workers to start
                Sweeping(run.stores, record).run(crew, lambda: advance(record.tiles_done))
            ran = time.perf_counter()
            shapes = output_shapes(run.stores, record.variables)
            arrays = deliver(run.stores, shapes, record.prepare_to_publish)
    effort = crew.effort
    seconds = {
        "build": planned - started + effort.build_seconds,
        "run": ran - planned - effort.build_seconds,
        "save": time.perf_counter() - ran,
    }
    summary = _summary(plan, shapes, effort, seconds)
    if wishes.trace or wishes.report:
        from pipeline.cli.running.recording import write_stages

        write_stages(wishes.trace, wishes.report, spec.name, summary, effort)
    if wishes.depfile:
        from pipeline.cli.running.depfile import write_depfile

        write_depfile(wishes.depfile, [graph], tuning_path(spec) if wishes.tuned else None)
    if wishes.as_json:
        shown = {name: short_path(str(paths[name])) if name in paths else json_values(arrays[name]) for name in shapes}
        items = {"total": record.tiles_in_all, "done": record.tiles_in_all - kept, "kept": kept}
        items_json = items | {"by_device": dict(effort.devices)}
        common.print_json(_json(plan, effort, seconds) | {"items": items_json, "outputs": shown})
        return
    for name in (name for name in shapes if name not in paths):
        print(array_text(name, arrays[name], whole=not sys.stdout.isatty()))
    common.tell(summary)


def discard_earlier_tiles(spec: Path, graph: Graph, resume: bool) -> None:
    with problems_at(graph.place):
        discard_unfinished(spec, Account.of(graph), resume, _tell_of_waiting)


def _tell_of_waiting(home: Path) -> None:
    common.tell(f"note: another run is at work in {short_path(str(home))}; waiting for it to end")


@contextmanager
def _saying_what_is_kept(run: KeptRun) -> Iterator[None]:
    homes = listing(short_path(str(home)) for home in run.homes)

    def note(size: str) -> str:
        return f"note: the finished tiles are kept in {homes}{size}, and --resume goes on from there"

    advise(note(""))
    try:
        yield
    except (PipelineError, KeyboardInterrupt) as error:
        if run.has_work:
            error.add_note(note(f" ({size_text(run.held_bytes)})"))
        raise
    finally:
        advise("")


def _json(plan: TiledPlan, effort: DeviceWork, seconds: dict[str, float]) -> dict[str, Any]:
    return {
        "device": ", ".join(effort.devices),
        "launches": effort.launches,
        "transfers": {"to_device": effort.to_device, "to_host": effort.to_host},
        "device_bytes": plan.device_bytes,
        "tiles": plan.tile_count,
        "sweeps": plan.sweep_count,
        "seconds": seconds | effort.stages,
        "limited_by": effort.limit,
    }


def _summary(plan: TiledPlan, shapes: dict[str, Shape], effort: DeviceWork, seconds: dict[str, float]) -> str:
    graph = plan.graph
    lines = [
        f"wrote {short_path(str(output.path))} ({buffer.element} {list(shapes[name][: len(buffer.shape)])})"
        for name, output in graph.outputs.items()
        if output.path and (buffer := graph.buffers[name])
    ]
    where = next(iter(effort.devices)) if len(effort.devices) == 1 else counted(len(effort.devices), "device")
    lines.append(
        f"ran {counted(plan.sweep_count, 'sweep')} of up to {counted(plan.tile_count, 'tile')} in "
        f"{seconds_text(seconds['run'])} on {where} (build {seconds_text(seconds['build'])}; "
        f"{size_text(plan.device_bytes)} of device memory)"
    )
    if len(effort.devices) > 1:
        lines += [f"  {counted(count, 'tile')} on {device}" for device, count in effort.devices.items()]
    if effort.limit:
        stages = ", ".join(f"{name} {seconds_text(spent)}" for name, spent in effort.stages.items())
        lines.append(f"  {effort.limit} limits the rate ({stages})")
    return "\n".join(lines)
