"""Passes that put a plain buffer in the place of what an operation cannot reach, and copy around it."""

from __future__ import annotations

from dataclasses import replace

from pipeline.diagnostics import Problem, SpecError
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.ir.plan import Decision
from pipeline.ir.rewrite import renamed
from pipeline.ir.usage import uses
from pipeline.ir.views import View, known_factor
from pipeline.planner.draft import Draft, each_operation


def stage_images(draft: Draft) -> Draft:
    """Afterwards only kernels, copies and swaps touch images."""
    images = {name: buffer for name, buffer in draft.buffers.items() if buffer.image}
    if not images:
        return draft
    added: list[Buffer] = []

    def staged(operation: op.Operation) -> list[op.Operation]:
        if isinstance(operation, op.Launch | op.Copy | op.Swap):
            return [operation]
        touched = [use for use in uses(operation) if use.buffer in images]
        before, after, names = [], [], {}
        for name in dict.fromkeys(use.buffer for use in touched):
            image, own = images[name], [use for use in touched if use.buffer == name]
            added.append(plain := replace(image.copy(f"${name} plain{len(added)}", "plain"), image=False))
            names[name] = plain.name
            if any(use.reads for use in own) or not any(
                use.fills and use.stop - use.start == image.nbytes for use in own
            ):
                before.append(op.Copy(operation.origin, image.view, plain.view))
            if any(use.writes for use in own):
                after.append(op.Copy(operation.origin, plain.view, image.view))
        return [*before, renamed(operation, names), *after] if names else [operation]

    return draft.changed(each_operation(draft.operations, staged), added)


def stage_views(draft: Draft) -> Draft:
    """Afterwards every view that a kernel is given can be a sub-buffer."""
    added: list[Buffer] = []
    decisions: list[Decision] = []
    crowded = len({target.identity for target in draft.targets.values()}) > len(
        {target.context for target in draft.targets.values()}
    )

    def obstacle(memory: op.Memory, operation: op.Operation) -> str | None:
        alignment = draft.targets[operation.origin.device].alignment
        if memory.view.offset == 0 or memory.from_start or memory.access == "unused":
            return None
        if known_factor(memory.view.offset) % alignment:
            return f"it does not start at a multiple of {alignment} bytes"
        # PoCL migrates overlapping sub-buffers wrongly between the devices of a context.
        return "devices share its buffer" if crowded else None

    def staged(operation: op.Operation) -> list[op.Operation]:
        if not isinstance(operation, op.Launch):
            return [operation]
        memories = [argument for argument in operation.arguments if isinstance(argument, op.Memory)]
        copies: dict[View, View] = {}
        for memory in memories:
            if memory.view not in copies and (reason := obstacle(memory, operation)):
                added.append(spare := _spare(memory.view, operation, len(added)))
                copies[memory.view] = replace(memory.view, buffer=spare.name, offset=0, span=(0, spare.nbytes))
                decisions.append(
                    Decision(
                        f'{operation.origin.name}: a view of "{memory.view.buffer}" goes through a copy, as {reason}'
                    )
                )
        return _around_copies(operation, memories, copies) if copies else [operation]

    return draft.changed(each_operation(draft.operations, staged), added, decisions)


def _spare(view: View, operation: op.Operation, number: int) -> Buffer:
    size = view.size
    most = size if isinstance(size, int) else (view.span[1] - view.span[0]) // view.element.itemsize
    return Buffer(
        f"${view.buffer} view{number}", view.element, (most,), operation.origin.place, role="view", copy_of=view.buffer
    )


def _surely_overlap(first: View, second: View) -> bool:
    if not first.overlaps(second):
        return False
    return (first.fixed and second.fixed) or any(
        outer.fixed and outer.span[0] <= inner.span[0] and inner.span[1] <= outer.span[1]
        for outer, inner in ((first, second), (second, first))
    )


def _around_copies(launch: op.Launch, memories: list[op.Memory], copies: dict[View, View]) -> list[op.Operation]:
    origin = launch.origin
    written = {memory.view for memory in memories if memory.access in ("write", "update")}
    needed = {memory.view for memory in memories if memory.access != "write"}
    for view in written & copies.keys():
        if any(other != view and _surely_overlap(view, other) for other in written):
            message = f'the kernel writes two overlapping views of "{view.buffer}", and one needs a copy'
            problem = Problem("argument-view", message, "pass the buffer once, with the offset as a number")
            raise SpecError([problem.at(origin.place)])
    arguments = tuple(
        replace(argument, view=copies.get(argument.view, argument.view))
        if isinstance(argument, op.Memory)
        else argument
        for argument in launch.arguments
    )
    return [
        *(op.Copy(origin, view, spare) for view, spare in copies.items() if view in needed),
        replace(launch, arguments=arguments),
        *(op.Copy(origin, spare, view) for view, spare in copies.items() if view in written),
    ]
