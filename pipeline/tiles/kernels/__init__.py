"""Users' own kernels and Python functions on tiles."""

from __future__ import annotations

from pipeline.ir import operations as op
from pipeline.tiles.cuttable import Cuttable, Surroundings


def cut_launch(launch: op.Launch, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    from pipeline.tiles.kernels.cutting import CutLaunch  # a spec with no kernels needs no kernel IR

    return CutLaunch(launch, around)


def cut_host_call(call: op.HostCall, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    from pipeline.tiles.kernels.functions import CutHostCall

    return CutHostCall(call, around.buffers)
