"""A plan as boxes, arrows and loops, ready to be drawn in any format. A large plan is condensed to fit."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pipeline.diagnostics import listing
from pipeline.ir import operations as op
from pipeline.ir.plan import Plan, Step, all_steps
from pipeline.ir.usage import elements
from pipeline.report.edges import Edges
from pipeline.report.plans import plan_summary
from pipeline.report.wording import Wording, all_tasks, printable, shortened

HOST = -1  # the column of the host boundaries; the others are the lanes
MOST_BOXES = 200
_MOST_ARROWS = 450  # Mermaid refuses more than 500
_WIDEST_TITLE, _WIDEST_DETAIL, _LONGEST_TIP = 60, 44, 400

Kind: TypeAlias = Literal["kernel", "compute", "helper", "host", "many"]
Remark: TypeAlias = Callable[[Sequence[int]], str]  # a last line for the box of these steps


@dataclass(frozen=True)
class Box:
    """A step, or in a condensed diagram several. Its id is the number of its first step."""

    id: int
    steps: tuple[int, ...]
    column: int
    kind: Kind
    title: str
    details: tuple[str, ...]
    tip: str


@dataclass(frozen=True)
class Frame:
    """A loop."""

    id: int
    title: str
    items: tuple[Box | Frame, ...]


@dataclass(frozen=True)
class Arrow:
    source: int
    target: int
    label: str
    tip: str
    is_data: bool  # or else it only keeps an order
    is_carried: bool  # from one pass of a loop to the next


@dataclass(frozen=True)
class Diagram:
    title: str
    captions: tuple[str, ...]
    columns: dict[int, str]
    items: tuple[Box | Frame, ...]
    arrows: tuple[Arrow, ...]


def boxes_in(items: Sequence[Box | Frame]) -> Iterator[Box]:
    for item in items:
        yield from boxes_in(item.items) if isinstance(item, Frame) else (item,)


def make_diagram(plan: Plan, most_boxes: int = MOST_BOXES, remark: Remark = lambda steps: "") -> Diagram:
    """Every text in it is printable and short, but still has to be escaped for its format."""
    builder = _DiagramBuilder(plan, remark)
    span = max(1, len(builder.edges.steps) // (2 * most_boxes))
    while True:
        groups = _groups(plan.steps, span, builder.column)
        box_of = {step.number: group[0].number for group in _leaves(groups) for step in group}
        links = builder.links(box_of)
        fits = len(set(box_of.values())) <= most_boxes and len(links) <= _MOST_ARROWS
        if fits or span > len(builder.edges.steps):
            break
        span += span // 2 + 1
    items = builder.items(groups, "")
    captions = [plan_summary(plan), *builder.left_out()]
    if span > 1:
        captions.append("The plan is too large to draw whole, so neighbouring steps of a lane share a box")
    columns = {column: builder.column_title(column) for column in sorted({box.column for box in boxes_in(items)})}
    title = _fitted(" ".join(plan.source.description.split()), 160)
    arrows = tuple(builder.arrow(*ends, *link) for ends, link in links.items())
    return Diagram(title, tuple(_fitted(caption, 160) for caption in captions), columns, items, arrows)


def is_host_boundary(operation: op.Operation) -> bool:
    if isinstance(operation, op.Let):
        return bool(elements(operation))
    return isinstance(operation, op.Upload | op.Download | op.Move | op.HostCall)


def _fitted(text: str, most: int) -> str:
    return shortened(printable(text), most)


@dataclass(frozen=True)
class _LoopGroup:
    loop: Step
    groups: list[list[Step] | _LoopGroup]


def _groups(steps: Sequence[Step], span: int, column: Callable[[Step], int]) -> list[list[Step] | _LoopGroup]:
    """Cut a block into stretches of `span` steps, and those by column. A smaller loop loses its frame."""
    groups: list[list[Step] | _LoopGroup] = []
    stretch: list[Step] = []

    def close_stretch() -> None:
        columns = defaultdict(list)
        for step in stretch:
            columns[column(step)].append(step)
        groups.extend(columns.values())
        stretch.clear()

    for step in steps:
        inside = [inner for inner in all_steps([step]) if not isinstance(inner.operation, op.Loop)]
        if isinstance(step.operation, op.Loop) and (span == 1 or len(inside) > span):
            close_stretch()
            groups.append(_LoopGroup(step, _groups(step.body, span, column)))
            continue
        stretch += inside
        if len(stretch) >= span:
            close_stretch()
    close_stretch()
    return groups


def _leaves(groups: list[list[Step] | _LoopGroup]) -> Iterator[list[Step]]:
    for group in groups:
        yield from _leaves(group.groups) if isinstance(group, _LoopGroup) else (group,)


class _DiagramBuilder:
    def __init__(self, plan: Plan, remark: Remark) -> None:
        self.plan = plan
        self.remark = remark
        self.words = Wording(plan)
        self.edges = Edges(plan, self.words)
        self.folded = plan.folded_steps()

    def column(self, step: Step) -> int:
        if loop := self.folded.get(step.number):  # all of it is one kernel, on the lane of its first step
            return next(inner.lane for inner in all_steps(loop.body) if inner.lane is not None)
        on_host = isinstance(step.operation, op.Let) or is_host_boundary(step.operation)
        return HOST if on_host or step.lane is None else step.lane

    def links(self, box_of: dict[int, int]) -> dict[tuple[int, int], tuple[int, int]]:
        """For each pair of boxes that an arrow joins, one pair of their steps."""
        links: dict[tuple[int, int], tuple[int, int]] = {}
        for step in self.edges.steps:
            for earlier in self.edges.before(step) if step.number in box_of else ():
                if box_of[earlier] < box_of[step.number]:
                    links.setdefault((box_of[earlier], box_of[step.number]), (earlier, step.number))
            for later in self.edges.from_last_pass(step):
                if box_of[later] > box_of[step.number] and self.edges.reason(later, step.number).is_data:
                    links.setdefault((box_of[later], box_of[step.number]), (later, step.number))
        return links

    def arrow(self, source: int, target: int, earlier: int, later: int) -> Arrow:
        reason, carried = self.edges.reason(earlier, later), source > target
        label = f"{reason.carries}, next pass".lstrip(", ") if carried else reason.carries
        tip = f"{self.words.label(self.edges.steps[later].operation)} {reason.text}"
        return Arrow(source, target, _fitted(label, 32), _fitted(tip, 160), reason.is_data, carried)

    def items(self, groups: list[list[Step] | _LoopGroup], loop: str) -> tuple[Box | Frame, ...]:
        items: list[Box | Frame] = []
        for group in groups:
            if isinstance(group, _LoopGroup):
                operation = group.loop.operation
                what = filter(None, [self.words.action(operation), self.words.condition(operation)])
                name = operation.origin.name.removeprefix(loop)
                if group.loop.number in self.plan.folds:
                    name += f" ({', '.join(filter(None, ['folded', self.remark([group.loop.number])]))})"
                title = _fitted(f"{name}: {', '.join(what)}", 120)
                items.append(Frame(group.loop.number, title, self.items(group.groups, f"{operation.origin.name}/")))
            else:
                items.append(self._box(group[0], loop) if len(group) == 1 else self._shared_box(group))
        return tuple(items)

    def _box(self, step: Step, loop: str) -> Box:
        operation, words = step.operation, self.words
        label, action, condition = words.label(operation), words.action(operation), words.condition(operation)
        kind: Kind = "host" if is_host_boundary(operation) and step.number not in self.folded else "helper"
        details = [action]
        if isinstance(operation, op.Launch):
            statements = () if operation.parts else operation.statements
            kind = "compute" if statements else "kernel"
            details = list(statements) or [words.flow([operation]).replace("->", "→")]
            if len(details) > 3:
                details[2:] = [f"and {len(details) - 2} more statements"]
            if fused := words.fused_tasks(operation, loop):
                details[:0] = textwrap.wrap(f"fuses {listing(fused)}", _WIDEST_DETAIL, max_lines=4, placeholder=" …")
        title = _fitted(words.label(operation, loop), _WIDEST_TITLE)
        lines = tuple(
            _fitted(line, _WIDEST_DETAIL) for line in (*details, condition, self.remark([step.number])) if line
        )
        tip = _fitted(f"step {step.number}, {label}: {action} {condition}".rstrip(), _LONGEST_TIP)
        return Box(step.number, (step.number,), self.column(step), kind, title, lines, tip)

    def _shared_box(self, steps: list[Step]) -> Box:
        first, last = (self.words.label(step.operation) for step in (steps[0], steps[-1]))
        numbers = tuple(step.number for step in steps)
        details = (f"from {first}", f"to {last}", self.remark(numbers))
        lines = tuple(_fitted(line, _WIDEST_DETAIL) for line in details if line)
        tip = f"{len(steps):,} of the steps {numbers[0]} to {numbers[-1]}"
        return Box(numbers[0], numbers, self.column(steps[0]), "many", f"{len(steps):,} steps", lines, tip)

    def column_title(self, column: int) -> str:
        if column == HOST:
            return "host"
        device = f" on {self.plan.lanes[column].device}" if len(self.plan.graph.targets) > 1 else ""
        return _fitted(f"lane {column}{device}", 30)

    def left_out(self) -> list[str]:
        """The spec's own tasks that have no box. What a used spec leaves out is its own business."""
        tasks = dict(all_tasks(self.plan.source.tasks, into_uses=False))
        reasons = {
            "Skipped, as when is false": [name for name, task in tasks.items() if task.skipped],
            "Dropped, as nothing needs the result": [name for name in self.words.dropped_tasks() if name in tasks],
        }
        return [f"{reason}: {listing(names, 8)}" for reason, names in reasons.items() if names]
