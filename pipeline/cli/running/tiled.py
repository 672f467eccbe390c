"""`pipeline run` on a spec whose buffers do not fit on the device."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.cli import common
from pipeline.cli.guard.responder import advise
from pipeline.cli.running.progress import counted_progress
from pipeline.cli.running.wishes import RunWishes
from pipeline.diagnostics import PipelineError, listing, size_text
from pipeline.engine.effort import DeviceWork
from pipeline.engine.errors import problems_at
from pipeline.engine.job import resolve_on, tuning_path
from pipeline.frontend.resolve import Request
from pipeline.ir.account import Account
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.report.diagnostics import short_path
from pipeline.report.runs import array_text, counted, json_values, seconds_text
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.dtypes import Shape
from pipeline.tiles.opening import held_whole, tiled_plan
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.resuming.kept_runs import KeptRun, discard_unfinished, kept_run
from pipeline.tiles.running.crews import OneDevice
from pipeline.tiles.running.outputs import deliver, output_shapes
from pipeline.tiles.running.sweeping import Sweeping


def run_tiled(spec: Path, request: Request, machine: OpenCLMachine, options: Options, wishes: RunWishes) -> None:
    started = time.perf_counter()
    graph = resolve_on(machine, spec, replace(request, keeps_steps=True), wishes.tuned).complete()
    plan = tiled_plan(graph, options, {})
    for note in held_whole(plan):
        common.tell(f"note: {note}")
    account = Account.of(graph, tuning_path(spec) if wishes.tuned else None, request.params)
    paths, planned = account.outputs, time.perf_counter()
    with problems_at(graph.place), kept_run(plan, spec, account, wishes.resume, _tell_of_waiting) as run:
        record, crew = run.record, OneDevice(run.stores, machine, wishes.job_type)
        kept = record.tiles_done
        if wishes.resume:
            done = f"{kept:,} of {counted(record.tiles_in_all, 'tile')} are done"
            common.tell(f"resuming: starting again, because {run.refusal}" if run.refusal else f"resuming: {done}")
        with _saying_what_is_kept(run):
            with counted_progress("tiles", record.tiles_in_all, kept) as advance:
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
    lines.append(
        f"ran {counted(plan.sweep_count, 'sweep')} of up to {counted(plan.tile_count, 'tile')} in "
        f"{seconds_text(seconds['run'])} on {listing(effort.devices)} (build {seconds_text(seconds['build'])}; "
        f"{size_text(plan.device_bytes)} of device memory)"
    )
    if effort.limit:
        stages = ", ".join(f"{name} {seconds_text(spent)}" for name, spent in effort.stages.items())
        lines.append(f"  {effort.limit} limits the rate ({stages})")
    return "\n".join(lines)
