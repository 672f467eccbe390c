"""A measurement as text and as JSON."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.diagnostics import listing
from pipeline.expr.functions import shown
from pipeline.ir.graph import Graph, Input
from pipeline.planner import Options
from pipeline.report.diagnostics import printable
from pipeline.report.runs import counted, seconds_text
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tuning.baselines import VERSION, Comparison
from pipeline.tuning.measuring import ON_DEVICE, Measurement, Spread, TaskTimes

_MOST_ROWS = 40


def subject_of(spec: Path, graph: Graph, machine: OpenCLMachine, options: Options) -> dict[str, Any]:
    """What is being measured, which a baseline has to match."""
    settings = {f"the param {name}": shown(value) for name, value in graph.params.items()}
    for name, data in graph.data.items():
        if isinstance(data, Input):
            settings[f"the input {name}"] = f"{graph.buffers[name].element} {list(graph.buffers[name].shape)}"
    for name in ("overlap", "fuse", "reuse", "prune"):
        settings[name] = "on" if getattr(options, name) else "off"
    if options.overlap and not options.fold:  # named only when asked for, so that older baselines still match
        settings["fold"] = "off"
    devices = {name: machine.devices[name] for name in graph.targets}
    return {
        "spec": spec.name,
        "outputs": list(graph.outputs),
        "devices": {name: {"name": device.name, "driver": device.driver} for name, device in devices.items()},
        "settings": settings,
    }


def bench_json(subject: dict[str, Any], measured: Measurement, comparison: Comparison | None) -> dict[str, Any]:
    return {
        "version": VERSION,
        "device": measured.device,
        **subject,
        "warm_up": measured.warm_up,
        "repeats": len(measured.samples),
        "launches": measured.launches,
        "seconds": {
            "build": measured.build_seconds,
            "first_run": measured.first_run_seconds,
            **{part: asdict(getattr(measured, part)) for part in ("run", "kernel", "transfer", "python")},
        },
        "samples": measured.samples,
        "copy_bytes_per_second": measured.copy_bandwidth,
        "tasks": [{**asdict(task), "bytes_per_second": task.bytes_per_second} for task in measured.tasks],
        "baseline": comparison and {**asdict(comparison), "slower": comparison.is_slower},
    }


def bench_text(subject: dict[str, Any], measured: Measurement) -> str:
    parts = [("run", measured.run), ("kernels", measured.kernel), ("transfers", measured.transfer)]
    parts += [("python", measured.python)] if measured.python.max else []
    summary = [
        ["", "median", "min", "max"],
        *([name, *_times(spread)] for name, spread in parts),
        ["build", seconds_text(measured.build_seconds)],
        ["first run", seconds_text(measured.first_run_seconds)],
    ]
    longest = sorted(measured.tasks, key=lambda task: task.seconds.median, reverse=True)[:_MOST_ROWS]
    tasks = [
        ["task", "work", "commands", "median", "min", "max", "rate", "of copy"],
        *(_task_row(task, measured) for task in measured.tasks if task in longest),
    ]
    lines = [
        f"{subject['spec']} on {measured.device}: {counted(len(measured.samples), 'run')} after "
        f"{measured.warm_up} to warm up, {counted(measured.launches, 'launch', 'launches')} each",
        "",
        *_table(summary, texts=1),
        "",
        *_table(tasks, texts=2),
    ]
    if shorter := len(measured.tasks) - len(longest):
        lines.append(f"and {shorter:,} shorter ones, which --json lists")
    for loop in (task for task in longest if task.folded):
        inside = listing(name.removeprefix(f"{loop.name}/") for name in loop.covers)
        lines.append(f"{loop.name} is a folded loop of {inside}; --no-fold gives a time for each task")
    lines.append("")
    for name, rate in measured.copy_bandwidth.items():
        lines.append(f"copy bandwidth of {subject['devices'][name]['name']}: {_rate(rate) or 'unknown'}")
    return "\n".join(map(printable, lines))


def comparison_text(comparison: Comparison) -> str:
    change, now = comparison.ratio - 1, comparison.ratio * comparison.baseline_seconds
    return (
        f"the run takes {seconds_text(now)}, {abs(change):.1%} {'more' if change > 0 else 'less'} than the baseline's "
        f"{seconds_text(comparison.baseline_seconds)} (tolerance {comparison.tolerance * 100:g}%)"
    )


def _task_row(task: TaskTimes, measured: Measurement) -> list[str]:
    rate, copy = task.bytes_per_second, measured.copy_bandwidth[task.device]
    share = f"{rate / copy:.0%}" if rate and copy and task.kind in ON_DEVICE else ""
    return [
        task.name,
        "folded" if task.folded else task.kind,
        f"{task.commands:,}",
        *_times(task.seconds),
        _rate(rate),
        share,
    ]


def _times(spread: Spread) -> list[str]:
    return [seconds_text(seconds) for seconds in (spread.median, spread.min, spread.max)]


def _rate(rate: float | None) -> str:
    if rate is None:
        return ""
    return f"{rate / 1e9:,.1f} GB/s" if rate >= 1e9 else f"{rate / 1e6:,.1f} MB/s"


def _table(rows: list[list[str]], texts: int) -> list[str]:
    """The first `texts` columns are aligned left, and the others right."""
    widths = [max(len(row[column]) for row in rows if column < len(row)) for column in range(len(rows[0]))]
    return [
        "  ".join(
            cell.ljust(widths[column]) if column < texts else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
