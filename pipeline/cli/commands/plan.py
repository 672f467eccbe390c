"""`pipeline plan`."""

from __future__ import annotations

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import TooLarge

if TYPE_CHECKING:
    from pipeline.frontend.resolve import Outcome, Request
    from pipeline.ir.graph import Graph
    from pipeline.ir.plan import Plan
    from pipeline.planner import Options


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    DOT = "dot"
    MERMAID = "mermaid"
    SVG = "svg"


def command(
    spec: common.Spec,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
    shown_as: Annotated[PlanFormat, typer.Option("--format", help="Text, JSON, or a picture.")] = PlanFormat.TEXT,
    serial: common.Serial = False,
    no_fuse: common.NoFuse = False,
    no_fold: common.NoFold = False,
    no_reuse: common.NoReuse = False,
    no_prune: common.NoPrune = False,
    no_tuning: common.NoTuning = False,
    memory_limit: common.MemoryLimit = None,
    dump_passes: Annotated[
        Path | None, typer.Option("--dump-passes", metavar="DIR", help="Write the graph and kernels after each pass.")
    ] = None,
) -> None:
    """Show what would run, and why. Nothing is compiled, allocated or run.

    Example: pipeline plan specs/heat.toml --set n=4096 --format svg > heat.svg
    """
    from pipeline.cli.pass_dumps import PassDump
    from pipeline.frontend.resolve import resolve
    from pipeline.planner import make_plan
    from pipeline.support.amounts import memory_limit_of

    request, limit = common.request_from(sets, inputs), memory_limit_of(memory_limit, "--memory-limit")
    outcome, request = _resolve_for_any_device(spec, request, devices or [], not no_tuning, limit)
    graph = outcome.complete()
    common.tell_diagnostics(outcome.warnings)
    options = common.options_from(serial, no_fuse, no_fold, no_reuse, no_prune)
    dump = PassDump(dump_passes) if dump_passes else None
    try:
        plan = make_plan(graph, options, dump)
    except TooLarge:
        if outcome.batch:
            common.tell("note: this is the plan of the first item; each item that does not fit is cut by itself")
        _print_tiled(resolve(spec, replace(request, keeps_steps=True)).complete(), options, shown_as)
        return
    if dump:
        dump.beyond_planning(plan, options, outcome.batch)
    if shown_as in (PlanFormat.TEXT, PlanFormat.JSON):
        _print_plan(plan, shown_as)
    else:
        _print_picture(plan, shown_as)


def _print_plan(plan: Plan, shown_as: PlanFormat) -> None:
    from pipeline.report import plans

    if shown_as is PlanFormat.JSON:
        common.print_json(plans.plan_json(plan) | {"tiles": 1})
    else:
        _print_text(plans.plan_text(plan, whole=not sys.stdout.isatty()))


def _print_tiled(graph: Graph, options: Options, shown_as: PlanFormat) -> None:
    """A picture is of one tile, in the sweep that has the most tasks."""
    from pipeline.report import plans
    from pipeline.tiles.describing import tiles_json, tiles_text
    from pipeline.tiles.opening import tiled_plan

    tiled = tiled_plan(graph, options, {})
    if shown_as is PlanFormat.JSON:
        common.print_json(plans.plan_json(tiled.busiest_plan()) | tiles_json(tiled))
    elif shown_as is PlanFormat.TEXT:
        _print_text(tiles_text(tiled, whole=not sys.stdout.isatty()))
    else:
        _print_picture(tiled.busiest_plan(), shown_as)


def _print_text(text: str) -> None:
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _print_picture(plan: Plan, shown_as: PlanFormat) -> None:
    from pipeline.report.diagrams.diagram import make_diagram
    from pipeline.report.diagrams.drawing import svg_text
    from pipeline.report.diagrams.graph_text import dot_text, mermaid_text

    draw = {PlanFormat.DOT: dot_text, PlanFormat.MERMAID: mermaid_text}.get(shown_as, svg_text)
    # Whatever the locale, the programs that read these formats expect UTF-8.
    sys.stdout.buffer.write(draw(make_diagram(plan)).encode() + b"\n")


def _resolve_for_any_device(
    spec: Path, request: Request, devices: list[str], tuned: bool, memory_limit: int | None
) -> tuple[Outcome, Request]:
    """For this machine's devices if it has them, and else for a nominal one. The request then has that machine."""
    from pipeline.frontend.resolve import NominalMachine, resolve

    try:
        from pipeline.engine.job import resolve_tuned
        from pipeline.runtime.machine import OpenCLMachine
    except ImportError as error:
        reason = f"pyopencl cannot be imported ({error})"
    else:
        machine = OpenCLMachine(devices, launching=False, memory_limit=memory_limit)
        outcome = resolve_tuned(machine, spec, request, tuned)
        lacking = [error for error in outcome.errors if error.code in ("no-runtime", "no-device")]
        if not lacking or devices:
            return outcome, replace(request, machine=machine)
        reason = lacking[0].message
    common.tell(f"note: {reason}, so this plan is for a nominal device")
    request = replace(request, machine=NominalMachine(memory_limit))
    return resolve(spec, request), request
