"""Fuses neighbouring launches of users' kernels, and statements among them, into one kernel."""

from __future__ import annotations

from itertools import pairwise

from pipeline.ir import operations as op
from pipeline.planner.draft import Block, Draft


def fuse_kernels(draft: Draft) -> Draft:
    if not _has_neighbours(draft.operations):
        return draft
    from pipeline.planner.fusion.grouping import Grouper  # most small specs start without it

    return Grouper(draft).fused()


def _are_neighbours(first: op.Operation, second: op.Operation) -> bool:
    kinds = {type(first), type(second)}
    starts_buffer = first.origin.starts_buffer or second.origin.starts_buffer
    return op.Launch in kinds and kinds <= {op.Launch, op.Compute} and not starts_buffer


def _has_neighbours(block: Block) -> bool:
    inner = (operation.body for operation in block if isinstance(operation, op.Loop))
    return any(_are_neighbours(*pair) for pair in pairwise(block)) or any(map(_has_neighbours, inner))
