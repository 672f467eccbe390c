"""Users' own kernels and Python functions on tiles."""

from __future__ import annotations

from pipeline.ir import operations as op
from pipeline.tiles.cuttable import CannotCut, Cuttable, Surroundings


def cut_launch(launch: op.Launch, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    raise CannotCut(f"what {launch.kernel.name} touches is not known")


def cut_host_call(call: op.HostCall, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    raise CannotCut("what a Python function touches is not known")
