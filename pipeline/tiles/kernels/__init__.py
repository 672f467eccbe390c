"""Users' own kernels and Python functions on tiles."""

from __future__ import annotations

from collections.abc import Container

from pipeline.ir import operations as op
from pipeline.support.dtypes import Shape
from pipeline.tiles.cuttable import Cuttable, Surroundings


def cut_launch(launch: op.Launch, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    from pipeline.tiles.kernels.cutting import CutLaunch  # a spec with no kernels needs no kernel IR

    return CutLaunch(launch, around)


def other_shapes(launch: op.Launch, around: Surroundings, names: Container[str]) -> dict[str, Shape]:
    """For some of these buffers, a shape for the same bytes with which the launch may be easier to cut."""
    from pipeline.tiles.kernels.cutting import suited_shapes

    return suited_shapes(launch, around, names)


def cut_host_call(call: op.HostCall, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    from pipeline.tiles.kernels.functions import CutHostCall

    return CutHostCall(call, around.buffers)
