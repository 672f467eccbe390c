"""From a graph to a plan. The planner knows no OpenCL: it sees a device only as a record of limits."""

from pipeline.planner.options import Options
from pipeline.planner.passes import make_plan

__all__ = ["Options", "make_plan"]
