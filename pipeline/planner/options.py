"""The off switch of each optimisation."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    overlap: bool = True  # off: one step at a time, in the spec's order, on one in-order queue a device
    fuse: bool = True
    fold: bool = True  # off: every pass of a loop is launched from the host
    reuse: bool = True  # buffers share memory
    prune: bool = True  # unneeded compute statements and zero fills are dropped
    repeated: bool = False  # the plan will run many times, so constants are worth keeping on the device
    memory_first: bool = False  # overlap is given up wherever that saves memory; set for a plan that does not fit
