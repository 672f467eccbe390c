"""`pipeline bench`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import RunError, SpecError


def command(
    spec: common.Spec,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
    warm_up: Annotated[int, typer.Option(metavar="N", min=0, help="Runs that are not counted.")] = 2,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Timed runs. Left out: a second's worth, and at least 5.")
    ] = None,
    as_json: common.Json = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail if the run is slower than in this output of --json.")
    ] = None,
    tolerance: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The slowdown that --baseline allows. Left out: 10%.")
    ] = None,
    serial: common.Serial = False,
    no_fuse: common.NoFuse = False,
    no_fold: common.NoFold = False,
    no_reuse: common.NoReuse = False,
    no_prune: common.NoPrune = False,
    no_tuning: common.NoTuning = False,
    timeout: common.Timeout = None,
) -> None:
    """Time a spec, as a whole and task by task. No output is written.

    Example: pipeline bench specs/heat.toml --set n=128 --baseline heat.json --tolerance 5%
    """
    from pipeline.engine.job import resolve_on
    from pipeline.runtime.machine import OpenCLMachine
    from pipeline.tuning import baselines, bench_report
    from pipeline.tuning.measuring import measure

    if tolerance is not None and baseline is None:
        raise SpecError("--tolerance has nothing to compare with\n  help: add --baseline FILE")
    allowed = baselines.parse_tolerance("10%" if tolerance is None else tolerance)
    earlier = baselines.read_baseline(baseline) if baseline else None
    machine, options = OpenCLMachine(devices or ()), common.options_from(serial, no_fuse, no_fold, no_reuse, no_prune)
    request = replace(common.request_from(sets, inputs), needs_inputs=True)
    outcome = resolve_on(machine, spec, request, tuned=not no_tuning)
    common.tell_diagnostics(outcome.warnings)
    graph = outcome.complete()
    if outcome.batch:
        common.tell("note: only the first item of the batch is timed")
    subject = bench_report.subject_of(spec, graph, machine, options)
    for note in baselines.check_comparable(earlier, subject) if earlier else ():
        common.tell(f"note: {note}")

    measured = measure(graph, machine, options, warm_up, repeats)
    tasks = [
        baselines.TaskRow(row.name, row.kind, row.seconds.median, row.folded, row.covers) for row in measured.tasks
    ]
    comparison = baselines.compare(earlier, measured.run.median, tasks, allowed) if earlier else None
    if as_json:
        common.print_json(bench_report.bench_json(subject, measured, comparison))
    else:
        print(bench_report.bench_text(subject, measured))
    if comparison and comparison.is_slower:
        raise RunError("\n  ".join([bench_report.comparison_text(comparison), *comparison.culprits]))
    if comparison:
        common.tell(bench_report.comparison_text(comparison))
