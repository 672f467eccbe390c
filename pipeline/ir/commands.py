"""What the executor walks: for each step, how it is submitted and behind what. Steps go by their numbers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias


class LaneCommand(NamedTuple):
    """A step on a queue, for one kind of pass."""

    step: int
    lane: int
    host_waits: tuple[int, ...]  # the host waits for these first: their ends cannot go into a wait list
    device_waits: tuple[int, ...]  # the other waits, which the step passes on if it is skipped
    wait_list: tuple[int, ...]  # those of `device_waits` that the queue's own order does not imply
    marks_skip: bool  # a skip must hold the queue up, since the later steps of an in-order lane do not name this one
    flushes: bool  # another lane or a thread waits for it, so it must reach the device at once


class ThreadCommand(NamedTuple):
    """A step on a host thread, for one kind of pass."""

    step: int
    waits: tuple[int, ...]
    is_awaited: bool  # by any step; if not, a skip has nothing to pass on


class LookAhead(NamedTuple):
    """While the host waits for the reads of the step `test`, it submits the first `commands` of the next pass."""

    test: int
    commands: int
    from_pass: int  # counted from 1


class LoopCommand(NamedTuple):
    step: int
    first_pass: tuple[Command, ...]
    later_passes: tuple[Command, ...]
    inside: range  # its own number, and those of all the steps in it
    cost: int  # of a pass, against `Commands.checkpoint_interval`
    look_ahead: LookAhead | None


Command: TypeAlias = LaneCommand | ThreadCommand | LoopCommand


class FillPiece(NamedTuple):
    pattern: bytes
    offset: int
    nbytes: int


class Commands(NamedTuple):
    top: tuple[Command, ...]
    fills: Mapping[int, tuple[FillPiece, ...]]
    on_threads: tuple[int, ...]  # the steps that no queue's end covers
    ends: tuple[int, ...]  # the steps that nothing on a queue follows; their events tell whether all went well
    checkpoint_interval: int  # the host submits at most twice so many steps of a loop ahead of the device


NO_COMMANDS = Commands((), {}, (), (), 0)
