"""The off switch of each optimisation."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace

from pipeline.ir.graph import Override


@dataclass(frozen=True)
class Options:
    overlap: bool = True  # off: one step at a time, in the spec's order, on one in-order queue a device
    fuse: bool = True
    fold: bool = True  # off: every pass of a loop is launched from the host
    fold_more: bool = False  # loops are also folded where the cost model expects a loss
    reuse: bool = True  # buffers share memory
    prune: bool = True  # unneeded compute statements and zero fills are dropped
    repeated: bool = False  # the plan will run many times, so constants are worth keeping on the device
    memory_first: bool = False  # overlap is given up wherever that saves memory; set for a plan that does not fit
    unfit: frozenset[str] = frozenset()  # fused programs that a build has shown to be of no use

    def overridden(self, overrides: Container[Override]) -> Options:
        """What is switched off stays off."""
        fuse, fold = self.fuse and "no-fuse" not in overrides, self.fold and "no-fold" not in overrides
        return replace(self, fuse=fuse, fold=fold, fold_more=fold and (self.fold_more or "more-fold" in overrides))
