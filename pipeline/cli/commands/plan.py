"""`pipeline plan`."""

from __future__ import annotations

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common

if TYPE_CHECKING:
    from pipeline.frontend.resolve import Outcome, Request
    from pipeline.ir.plan import Plan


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
    dump_passes: Annotated[
        Path | None, typer.Option("--dump-passes", metavar="DIR", help="Write the graph and kernels after each pass.")
    ] = None,
) -> None:
    """Show what would run, and why. Nothing is compiled, allocated or run.

    Example: pipeline plan specs/heat.toml --set n=4096 --format svg > heat.svg
    """
    from pipeline.cli.pass_dumps import PassDump
    from pipeline.planner import make_plan

    outcome = _resolve_for_any_device(spec, common.request_from(sets, inputs), devices or [], tuned=not no_tuning)
    graph = outcome.complete()
    common.tell_diagnostics(outcome.warnings)
    options = common.options_from(serial, no_fuse, no_fold, no_reuse, no_prune)
    dump = PassDump(dump_passes) if dump_passes else None
    plan = make_plan(graph, options, dump)
    if dump:
        dump.beyond_planning(plan, options, outcome.batch)
    if shown_as in (PlanFormat.TEXT, PlanFormat.JSON):
        _print_plan(plan, shown_as)
    else:
        _print_picture(plan, shown_as)


def _print_plan(plan: Plan, shown_as: PlanFormat) -> None:
    from pipeline.report import plans

    if shown_as is PlanFormat.JSON:
        common.print_json(plans.plan_json(plan))
    else:
        text, encoding = plans.plan_text(plan, whole=not sys.stdout.isatty()), sys.stdout.encoding
        print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print_picture(plan: Plan, shown_as: PlanFormat) -> None:
    from pipeline.report.diagrams.diagram import make_diagram
    from pipeline.report.diagrams.drawing import svg_text
    from pipeline.report.diagrams.graph_text import dot_text, mermaid_text

    draw = {PlanFormat.DOT: dot_text, PlanFormat.MERMAID: mermaid_text}.get(shown_as, svg_text)
    # Whatever the locale, the programs that read these formats expect UTF-8.
    sys.stdout.buffer.write(draw(make_diagram(plan)).encode() + b"\n")


def _resolve_for_any_device(spec: Path, request: Request, devices: list[str], tuned: bool) -> Outcome:
    """For this machine's devices if it has them, and else for a nominal one."""
    from pipeline.frontend.resolve import NominalMachine, resolve

    try:
        from pipeline.engine.job import resolve_tuned
        from pipeline.runtime.machine import OpenCLMachine
    except ImportError as error:
        reason = f"pyopencl cannot be imported ({error})"
    else:
        outcome = resolve_tuned(OpenCLMachine(devices, launching=False), spec, request, tuned)
        lacking = [error for error in outcome.errors if error.code in ("no-runtime", "no-device")]
        if not lacking or devices:
            return outcome
        reason = lacking[0].message
    common.tell(f"note: {reason}, so this plan is for a nominal device")
    return resolve(spec, replace(request, machine=NominalMachine()))
