"""What `pipeline run` checks before any work, on a spec that is no batch."""

from __future__ import annotations

from pathlib import Path

from pipeline.cli import common
from pipeline.cli.running.wishes import RunWishes
from pipeline.engine.job import check_outputs_writable, tuning_path
from pipeline.frontend.resolve import Outcome
from pipeline.ir.graph import Graph


def checked_graph(spec: Path, outcome: Outcome, wishes: RunWishes) -> Graph:
    if not outcome.errors:
        common.tell_diagnostics(outcome.warnings)
    graph = outcome.complete()
    check_outputs_writable(graph)
    if wishes.trace or wishes.report or wishes.depfile:
        from pipeline.cli.side_files import check_side_files
        from pipeline.ir.account import Account

        side_files = {"--trace": wishes.trace, "--report": wishes.report, "--depfile": wishes.depfile}
        check_side_files(side_files, graph, [Account.of(graph)], tuning_path(spec))
    return graph
