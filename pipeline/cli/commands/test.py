"""`pipeline test`."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common
from pipeline.cli.commands.check import Paths
from pipeline.diagnostics import Problem, RunError

if TYPE_CHECKING:
    from pipeline.testing.verdicts import Verdict


def command(
    paths: Paths,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    devices: common.Devices = None,
    memory_limit: common.MemoryLimit = None,
    timeout: common.Timeout = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the results as JUnit XML.")] = None,
) -> None:
    """Run specs, and compare their buffers with each `expect`. No output is written.

    Example: pipeline test specs --junit results.xml
    """
    from pipeline.cli.guard import responder
    from pipeline.cli.side_files import check_replaceable
    from pipeline.frontend.spec.discovery import find_specs
    from pipeline.support.amounts import memory_limit_of
    from pipeline.testing.junit import write_junit
    from pipeline.testing.running import judge_spec
    from pipeline.testing.verdicts import Status

    request, specs = common.request_from(sets, inputs), find_specs(paths)
    limit = memory_limit_of(memory_limit, "--memory-limit")
    if junit:
        check_replaceable("--junit", junit, "an XML report", (b"<?xml", b"<testsuite"))
        # If this run is cut short, the last one's results must not stand for it.
        with suppress(OSError):
            if junit.is_file():
                junit.resolve().unlink()
    verdicts: list[Verdict] = []
    for spec in specs:
        responder.advise(f"while testing {spec}")
        verdicts.append(judge_spec(spec, request, devices or (), limit))
        _show(verdicts[-1])
    counts = Counter(verdict.status for verdict in verdicts)
    print(", ".join(f"{counts[status]} {status}" for status in Status if counts[status]))
    try:
        if junit:
            write_junit(junit, verdicts)
    except Problem as problem:
        raise RunError(f"{problem.message}\n  help: {problem.help}") from None
    if counts[Status.INVALID] or counts[Status.FAILED]:
        raise typer.Exit(common.WRONG if counts[Status.INVALID] else common.FAILED)


def _show(verdict: Verdict) -> None:
    from pipeline.report.diagnostics import printable

    headline = f"{verdict.status:<9} {verdict.name}: {verdict.reason}"
    print(printable(f"{headline}\n{verdict.details}".rstrip()), flush=True)
