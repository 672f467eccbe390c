"""Advice from a run's figures. Each rule names the figure that set it off, and what to try."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pipeline.diagnostics import listing
from pipeline.ir import operations as op
from pipeline.ir.plan import all_steps
from pipeline.planner.folding import why_not_folded
from pipeline.report.profiles.figures import Figures, StepFigures
from pipeline.report.runs import counted, rate_text, seconds_text
from pipeline.report.wording import Wording

_IDLE = 0.3  # of the run: from here on, the gaps between steps are worth a remark
_COMPILING = 0.005  # seconds: a shorter gap is no compiler's
_MANY = 100  # launches, or waits for the device


class Advice(NamedTuple):
    seconds: float  # that are at stake
    finding: str
    remedy: str


def advice_for(figures: Figures) -> list[Advice]:
    """The most important first."""
    waiting = (_host_waits, _small_launches, _late_first_launches, _slow_first_launch, _overlap)
    rules = (*waiting, _transfers, _python, _copies, _zeros, _hottest, _folded_loop)
    return sorted((advice for rule in rules for advice in rule(figures)), key=lambda advice: -advice.seconds)


def _seconds(rows: list[StepFigures]) -> float:
    return sum(row.total.seconds for row in rows)


def _idle_seconds(figures: Figures) -> float:
    return figures.seconds * (1 - figures.busy_share) if figures.busy_share < 1 - _IDLE else 0.0


def _share(figures: Figures, rows: list[StepFigures]) -> float:
    return _seconds(rows) / figures.work_seconds if figures.work_seconds else 0.0


def _took(figures: Figures, rows: list[StepFigures]) -> str:
    return f"{seconds_text(_seconds(rows))}, {_share(figures, rows):.0%} of the work"


def _named(rows: list[StepFigures]) -> str:
    return listing((row.label for row in rows), 3)


def _single_launches(figures: Figures) -> list[StepFigures]:
    return [row for row in figures.longest_first("kernel", "compute") if not row.is_folded_loop]


def _unfolded(figures: Figures, rows: list[StepFigures]) -> str:
    """Why the host ran the innermost loop around the most frequent of these steps. Empty if it is in none."""
    plan, busiest = figures.plan, max(rows, key=lambda row: row.runs).step.number
    around = [step for step in all_steps(plan.steps) if any(one.number == busiest for one in all_steps(step.body))]
    if not around:
        return ""
    folded = plan.folded_steps().get(busiest)
    loop = (folded or around[-1]).operation
    assert isinstance(loop, op.Loop)
    name = figures.words.loop_name(loop)
    if folded:
        return f"The loop {name} is folded, but the host took it over; pipeline tune finds which way is faster. "
    return f"The loop {name} is not folded, since {why_not_folded(plan, loop) or 'folding is switched off'}. "


def _host_waits(figures: Figures) -> Iterator[Advice]:
    reads = [row for row in figures.longest_first("read") if row.runs >= _MANY]
    if not reads or not (idle := _idle_seconds(figures)):
        return
    finding = (
        f"The host stopped {counted(sum(row.runs for row in reads), 'time')} to read elements ({_named(reads)}), "
        f"and nothing was at work for {1 - figures.busy_share:.0%} of the run."
    )
    remedy = "Use such elements in a compute statement or a kernel, where they are read on the device."
    tests = {row.step.number for row in reads if _is_test(row.step.operation, figures.words)}
    for step in all_steps(figures.plan.steps):
        loop = step.operation
        tests_each_pass = isinstance(loop, op.Loop) and loop.until and loop.until.every == 1 and step.body
        if tests_each_pass and any(inner.number in tests for inner in step.body):
            remedy = f'If a few extra passes do no harm, give the loop "{loop.origin.name}" every = 16.'
    yield Advice(idle, finding, _unfolded(figures, reads) + remedy)


def _is_test(operation: op.Operation, words: Wording) -> bool:
    return isinstance(operation, op.Let) and any(
        words.variable_role(name) == "done" for name, _ in operation.assignments
    )


def _small_launches(figures: Figures) -> Iterator[Advice]:
    launches = _single_launches(figures)
    count, idle = sum(row.total.spans for row in launches), _idle_seconds(figures)
    if count >= _MANY and idle and _seconds(launches) / count < 20e-6:
        yield Advice(
            idle * 0.99,  # behind the host's waits, which explain the same gaps better
            f"The {count:,} launches took {seconds_text(_seconds(launches) / count)} each, and the gap after each "
            f"{seconds_text(idle / count)}: the host cannot submit them fast enough.",
            f"{_unfolded(figures, launches)}Do more in each launch, such as several items at once. "
            "Recording makes launches dearer, so time the change with pipeline bench.",
        )


def _late_first_launches(figures: Figures) -> Iterator[Advice]:
    if figures.timeline.is_sampled:
        return
    gaps, busy_until = 0.0, 0.0
    for span in figures.timeline.spans:
        row = figures.steps[span.step]
        if isinstance(row.step.operation, op.Launch | op.Loop) and span.start == row.total.first_start:
            gaps += span.start - busy_until if span.start - busy_until > _COMPILING else 0.0
        busy_until = max(busy_until, span.stop)
    if gaps > _IDLE * figures.seconds:
        yield Advice(
            gaps,
            f"Nothing was at work for {seconds_text(gaps)}, {gaps / figures.seconds:.0%} of the run, just before "
            "the first launches of kernels.",
            "Some drivers finish compiling a kernel then, and keep the result. Record the run again.",
        )


def _slow_first_launch(figures: Figures) -> Iterator[Advice]:
    uneven = [row for row in _single_launches(figures) if row.runs >= 10]
    uneven = [row for row in uneven if row.total.longest > row.total.seconds / 2]
    seconds = sum(row.total.longest for row in uneven)
    if uneven and seconds > figures.seconds / 5:
        yield Advice(
            seconds,
            f"One launch of {_named(uneven)} took longer than all the others together: {seconds_text(seconds)}.",
            "If it is the first, the driver was still preparing the kernel. pipeline bench warms up before it times.",
        )


def _transfers(figures: Figures) -> Iterator[Advice]:
    rows = figures.longest_first("transfer")
    if _share(figures, rows) > 0.3:
        yield Advice(
            _seconds(rows),
            f"Loading and moving data ({_named(rows)}) took {_took(figures, rows)}.",
            "Move less: use a narrower dtype, store inputs as .npy, make regular data on the device with fill, "
            "or put more of the job into this spec.",
        )


def _python(figures: Figures) -> Iterator[Advice]:
    rows = figures.longest_first("python")
    if _share(figures, rows) > 0.3:
        call = rows[0].step.operation
        remedy = "Write it as a compute statement or a kernel, or use a device library with on_device = true."
        if isinstance(call, op.HostCall) and call.on_device:
            remedy = "A library's first call also imports it and builds its kernels; pipeline bench times later calls."
        yield Advice(_seconds(rows), f"Python ({_named(rows)}) took {_took(figures, rows)}.", remedy)


def _copies(figures: Figures) -> Iterator[Advice]:
    rows = [row for row in figures.longest_first("copy") if _copies_a_view(row.step.operation, figures.words)]
    if _share(figures, rows) > 0.1:
        alignment = figures.plan.graph.targets[rows[0].step.operation.origin.device].alignment
        yield Advice(
            _seconds(rows),
            f"Copies of views that a kernel cannot be given as they are ({_named(rows)}) took {_took(figures, rows)}.",
            f"Start each view at a multiple of {alignment} bytes, or pass the whole buffer and an offset.",
        )


def _copies_a_view(operation: op.Operation, words: Wording) -> bool:
    views = (operation.source, operation.target) if isinstance(operation, op.Copy) else ()
    return any(words.role(view.buffer) == "view" for view in views)


def _zeros(figures: Figures) -> Iterator[Advice]:
    rows = figures.longest_first("zero")
    if _share(figures, rows) > 0.1:
        yield Advice(
            _seconds(rows),
            f"Zero fills ({_named(rows)}) took {_took(figures, rows)}.",
            'If a kernel writes every element before it reads any, say so: access = { NAME = "write" }.',
        )


def _overlap(figures: Figures) -> Iterator[Advice]:
    if figures.possible_overlap >= 1.5 and figures.overlap < 1.15 and not _idle_seconds(figures):
        yield Advice(
            figures.timeline.busy_seconds - figures.critical_seconds,
            f"The graph allows {figures.possible_overlap:.1f} steps at a time, but {figures.overlap:.1f} ran.",
            "If each launch fills the device by itself, nothing is lost. If not, try a device that runs queues side "
            "by side, such as a GPU.",
        )


def _hottest(figures: Figures) -> Iterator[Advice]:
    for row in figures.longest_first("kernel", "compute")[:1]:
        launch = row.step.operation
        if isinstance(launch, op.Launch) and row.total.seconds > 0.3 * max(figures.seconds, figures.work_seconds):
            rate = f", at {rate_text(row.bytes_a_second)}" if row.bytes_a_second else ""
            remedy = "If pipeline bench shows it near the device's copy bandwidth, only moving fewer bytes helps."
            if len(launch.parts) > 1:
                remedy += " Record a run with --no-fuse --no-fold to get a time for each of its tasks."
            elif not (launch.statements or launch.parts) and launch.range.local is None and launch.tuned_local is None:
                remedy = f"Let pipeline tune search its work-group size. {remedy}"
            yield Advice(row.total.seconds, f"{row.label} took {_took(figures, [row])}{rate}.", remedy)


def _folded_loop(figures: Figures) -> Iterator[Advice]:
    for row in figures.longest_first("kernel"):
        if isinstance(loop := row.step.operation, op.Loop) and _share(figures, [row]) > 0.3:
            yield Advice(
                row.total.seconds,
                f"The folded loop {figures.words.loop_name(loop)} took {_took(figures, [row])}, "
                f"in {counted(row.runs, 'launch', 'launches')}.",
                f"Record a run with --no-fold to get a time for each of its tasks "
                f"({figures.words.folded_tasks(row.step)}).",
            )
