"""Graphs on several devices. Devices of one context share buffers; other contexts get copies."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.ir.rewrite import renamed
from pipeline.ir.usage import uses
from pipeline.planner.draft import Block, Draft, each_operation


def place_boundaries(draft: Draft) -> Draft:
    """Start each buffer on the device that first uses it, and read it back from the one that last wrote it."""
    if len(draft.targets) == 1:
        return draft
    first_user: dict[str, str] = {}
    last_writer: dict[str, str] = {}
    devices: dict[op.Operation, str] = {}
    operations = [operation for operation in op.flatten(draft.operations) if not isinstance(operation, op.Loop)]
    for operation in operations:
        if not isinstance(operation, op.Fill | op.Upload | op.Download | op.Let | op.Swap):
            for use in uses(operation):
                first_user.setdefault(use.buffer, operation.origin.device)
    for operation in operations:
        touched = uses(operation)
        if touched and isinstance(operation, op.Fill | op.Upload):
            devices[operation] = first_user.get(touched[0].buffer, operation.origin.device)
        elif touched and isinstance(operation, op.Download | op.Let | op.Swap):
            devices[operation] = last_writer.get(touched[0].buffer, operation.origin.device)
        device = devices.get(operation, operation.origin.device)
        last_writer.update({use.buffer: device for use in touched if use.writes})

    def placed(operation: op.Operation) -> list[op.Operation]:
        device = devices.get(operation, operation.origin.device)
        return [replace(operation, origin=replace(operation.origin, device=device))]

    return draft.changed(each_operation(draft.operations, placed))


def insert_moves(draft: Draft) -> Draft:
    """Afterwards each buffer is used in one context only."""
    if len({target.context for target in draft.targets.values()}) == 1:
        return draft
    mover = _MoveInserter(draft)
    return draft.changed(mover.block(draft.operations), mover.added.values())


class _MoveInserter:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.added: dict[str, Buffer] = {}
        self.home: dict[str, int] = {}  # the context in which a buffer keeps its own name
        self.current: defaultdict[str, set[int]] = defaultdict(set)  # the contexts that hold its latest contents
        self.device_in = {target.context: device for device, target in reversed(list(draft.targets.items()))}

    def copy_in(self, name: str, context: int) -> Buffer:
        buffer = self.draft.buffers[name]
        if self.home.setdefault(name, context) == context:
            return buffer
        replica = replace(buffer, name=f"{name}@{context}", copy_of=name, replica_in=context)
        return self.added.setdefault(replica.name, replica)

    def fetch(self, name: str, context: int, origin: op.Origin) -> list[op.Operation]:
        """Make the buffer current in a context. A move happens even if the task that wants it is skipped."""
        holders = self.current[name]
        source = min(holders) if holders and context not in holders else None
        holders.add(context)
        if source is None:
            return []
        here, there = self.copy_in(name, source), self.copy_in(name, context)
        arriving = replace(origin, when=True, device=self.device_in[context], within=(), after=())
        if not here.image:
            return [op.Move(arriving, here.view, there.view)]
        plain_here, plain_there = (
            replace(image.copy(f"${image.name} moving", "plain"), image=False) for image in (here, there)
        )
        self.added |= {plain.name: plain for plain in (plain_here, plain_there)}
        return [
            op.Copy(replace(arriving, device=self.device_in[source]), here.view, plain_here.view),
            op.Move(arriving, plain_here.view, plain_there.view),
            op.Copy(arriving, plain_there.view, there.view),
        ]

    def block(self, block: Block) -> list[op.Operation]:
        return [new for old in block for new in (self.loop(old) if isinstance(old, op.Loop) else self.step(old))]

    def step(self, operation: op.Operation) -> list[op.Operation]:
        context, touched = self.draft.context(operation), uses(operation)
        moves = []
        for use in touched:
            whole = use.fills and use.stop - use.start == self.draft.buffers[use.buffer].nbytes
            if (use.reads or use.writes) and not (whole and operation.origin.when is True):
                moves += self.fetch(use.buffer, context, operation.origin)
        self.current.update({use.buffer: {context} for use in touched if use.writes})
        names = {use.buffer: self.copy_in(use.buffer, context).name for use in touched}
        return [*moves, renamed(operation, names)]

    def loop(self, loop: op.Loop) -> list[op.Operation]:
        """Every pass must find each buffer where the first did, and so must what follows the loop."""
        steps = [inner for inner in op.flatten(loop.body) if not isinstance(inner, op.Loop)]
        wanted = [(use, self.draft.context(inner)) for inner in steps for use in uses(inner)]
        rests_in = {use.buffer: context for use, context in wanted if use.writes}
        before = []
        for use, context in wanted:
            before += self.fetch(use.buffer, rests_in.get(use.buffer, context), loop.origin)
        self.current.update({name: {context} for name, context in rests_in.items()})
        body = self.block(loop.body)
        for name, context in rests_in.items():
            body += self.fetch(name, context, loop.origin)
            self.current[name] = {context}
        return [*before, replace(loop, body=tuple(body))]
