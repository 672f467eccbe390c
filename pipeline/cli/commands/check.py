"""`pipeline check`."""

from __future__ import annotations

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import common
from pipeline.diagnostics import Diagnostic, RunError, SpecError, counted

if TYPE_CHECKING:
    from pipeline.frontend.resolve import Outcome, Request
    from pipeline.frontend.resolve.request import ArgumentVerdict

Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Specs, or folders to search for them.", show_default=False)
]


class FindingsFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


def command(
    paths: Paths,
    sets: common.Sets = None,
    inputs: common.Inputs = None,
    shown_as: Annotated[
        FindingsFormat, typer.Option("--format", help="How to show what is found.")
    ] = FindingsFormat.TEXT,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    build: Annotated[bool, typer.Option("--build", help="Also compile the kernels on a device.")] = False,
    coverage: Annotated[
        bool,
        typer.Option("--coverage", help="List each pointer and local argument, and whether it is proved in bounds."),
    ] = False,
    devices: common.Devices = None,
) -> None:
    """Find the mistakes in specs and their kernels. It needs no device, and runs nothing.

    Example: pipeline check specs --strict
    """
    from pipeline.frontend.resolve import resolve
    from pipeline.frontend.spec.discovery import find_specs

    if devices and not build:
        raise SpecError("--device has no meaning without --build\n  help: add --build, or leave --device out")
    if coverage and shown_as is FindingsFormat.SARIF:
        raise SpecError("SARIF has no place for --coverage\n  help: use --format json, or leave --coverage out")
    request, specs = replace(common.request_from(sets, inputs), proves=True), find_specs(paths)
    verdicts: list[ArgumentVerdict] = []
    # Specs that share a kernel share its mistakes, which are told once.
    found: dict[Diagnostic, None] = {}
    left: dict[Diagnostic, None] = {}
    for spec in specs:
        outcome = _built(spec, request, devices or []) if build else resolve(spec, request)
        found.update(dict.fromkeys(outcome.diagnostics))
        left.update(dict.fromkeys(outcome.unchecked))
        verdicts += outcome.coverage
    if coverage:
        _show_with_coverage(list(found), verdicts, shown_as)
    else:
        _show(list(found), shown_as)
    _tell_what_is_left(list(left))
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    common.tell(_summary(len(specs), errors, len(found) - errors, len(left)))
    if verdicts:
        proved = sum(each.verdict == "proved" for each in verdicts)
        common.tell(f"proved {proved} of {counted(len(verdicts), 'pointer and local argument')} in bounds")
    if errors or (strict and found):
        raise typer.Exit(common.WRONG)


def _built(spec: Path, request: Request, devices: list[str]) -> Outcome:
    try:
        from pipeline.testing.building import check_on_device
    except ImportError as error:
        raise RunError(f"--build needs pyopencl ({error})\n  help: leave --build out, or install it") from None
    return check_on_device(spec, request, devices)


def _show(diagnostics: list[Diagnostic], shown_as: FindingsFormat) -> None:
    if shown_as is FindingsFormat.TEXT:
        if diagnostics:
            from pipeline.report.diagnostics import diagnostics_text

            print(diagnostics_text(diagnostics), flush=True)
        return
    from pipeline.report import annotations

    if shown_as is FindingsFormat.JSON:
        common.print_json(annotations.diagnostics_json(diagnostics))
    elif shown_as is FindingsFormat.SARIF:
        common.print_json(annotations.diagnostics_sarif(diagnostics))
    else:
        for diagnostic in diagnostics:
            print(annotations.github_annotation(diagnostic))


def _show_with_coverage(
    diagnostics: list[Diagnostic], verdicts: list[ArgumentVerdict], shown_as: FindingsFormat
) -> None:
    from pipeline.report.annotations import diagnostics_json
    from pipeline.report.coverage import coverage_json, coverage_text

    if shown_as is FindingsFormat.JSON:
        common.print_json({"diagnostics": diagnostics_json(diagnostics), "coverage": coverage_json(verdicts)})
        return
    _show(diagnostics, shown_as)
    if verdicts:
        print(coverage_text(verdicts), flush=True)


def _tell_what_is_left(left: list[Diagnostic]) -> None:
    if left:
        from pipeline.report.diagnostics import unchecked_text

        common.tell(unchecked_text(left))


def _summary(specs: int, errors: int, warnings: int, left: int) -> str:
    counts = [counted(count, noun) for count, noun in ((errors, "error"), (warnings, "warning")) if count]
    text = f"checked {counted(specs, 'spec')}: {', '.join(counts) or 'no problems'}"
    return f"{text}; {left} left unchecked" if left else text
