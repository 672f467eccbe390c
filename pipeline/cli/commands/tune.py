"""`pipeline tune`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import Location, PipelineError, Problem, RunError, SpecError

if TYPE_CHECKING:
    from pipeline.tuning.candidates import Survey

_LONGEST = 7 * 24 * 3600


def command(
    spec: common.Spec,
    params: Annotated[
        list[str] | None, typer.Option("--param", metavar="NAME=A,B,C", help="Try these values of a param.")
    ] = None,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="Search for at most about this long.")] = 60,
    rtol: Annotated[
        float | None, typer.Option(metavar="R", help="How far float outputs may move; 0 for not at all.")
    ] = None,
    ignored: Annotated[
        list[str] | None, typer.Option("--ignore", metavar="NAME", help="Do not compare this output.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Search for the fastest work-group sizes, params, folding and fusing, and store them. No output is written.

    Example: pipeline tune matmul.toml --param tile=8,16,32
    """
    from pipeline.engine.job import tuning_path
    from pipeline.frontend.resolve.tuning.file import store_entry
    from pipeline.tuning.candidates import Setup, parse_grid
    from pipeline.tuning.search import tune
    from pipeline.tuning.search_report import findings_json, findings_text, stage_text

    if not 0 < time_limit <= _LONGEST:
        raise SpecError(f"--time-limit is {time_limit:g}\n  help: give seconds, above 0 and up to {_LONGEST}")
    if rtol is not None and not 0 <= rtol < math.inf:
        raise SpecError(f"--rtol is {rtol:g}\n  help: give a number of 0 or more")
    request, file = common.request_from(sets, inputs), tuning_path(spec)
    grid = parse_grid(params or (), request.params)

    def begin(survey: Survey) -> None:
        common.tell_diagnostics(survey.warnings)
        for note in survey.notes:
            common.tell(f"note: {note}")
        if grid or survey.has_open_launches or survey.has_other_plans:
            _check_storable(file)

    setup = Setup(spec, request, devices or (), grid, rtol, ignored or ())
    findings = tune(setup, time_limit, begin, lambda stage: common.tell(stage_text(stage)))
    for note in findings.notes:
        common.tell(f"note: {note}")
    if findings.stages:
        with _failing_at(file, RunError):
            damaged = store_entry(file, findings.entry)
        if damaged:
            common.tell(f"note: the tuning file was damaged, and is now {damaged}")
        common.tell(f"wrote {file}")
    else:
        common.tell("note: there is nothing to tune; leave `local` out of a task, or give --param")
    if as_json:
        common.print_json(findings_json(findings, file if findings.stages else None))
    elif findings.stages:
        print(findings_text(findings))


def _check_storable(file: Path) -> None:
    """Find out now, not after the search."""
    from pipeline.frontend.resolve.tuning.file import read_entries
    from pipeline.support.files import check_writable

    with _failing_at(file, SpecError):
        check_writable(file)
        try:
            read_entries(file)
        except Problem as problem:
            if problem.code == "tuning-version":
                raise


@contextmanager
def _failing_at(file: Path, kind: type[PipelineError]) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise kind([problem.at(Location(str(file)))]) from None
