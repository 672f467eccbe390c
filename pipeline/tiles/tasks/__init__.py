"""How each kind of operation is cut."""

from __future__ import annotations

from pipeline.ir import operations as op
from pipeline.ir.usage import uses
from pipeline.tiles.cuttable import CannotCut, Cuttable, Surroundings
from pipeline.tiles.kernels import cut_host_call, cut_launch
from pipeline.tiles.measures import JOINERS
from pipeline.tiles.tasks.buffers import CutBuffers
from pipeline.tiles.tasks.reductions import CutReduction
from pipeline.tiles.tasks.statements import CutStatement
from pipeline.tiles.tasks.steps import CutLocalStep


def cuttable_of(operation: op.Operation, around: Surroundings) -> Cuttable:
    """Raises CannotCut."""
    match operation:
        case op.Compute(statements=statements):
            return (CutReduction if statements[0].reduction else CutStatement)(operation, around.buffers)
        case op.Fill() | op.Copy() | op.Swap():
            return CutBuffers(operation, around.buffers)
        case op.StepUse(tiling=str(joiner)):
            return JOINERS[joiner](operation, around)
        case op.StepUse():
            return CutLocalStep(operation, around.buffers)
        case op.Launch(origin=origin, statements=statements) if origin.step or statements:
            what = f"std:{origin.step}" if origin.step and not origin.statement else "its function"
            used = {use.buffer for use in uses(operation)}  # one alone is a table, such as a filter's weights
            needed = f'all of "{used.pop()}"' if len(used) == 1 else "the whole array"
            raise CannotCut(f"{what} needs {needed} at once")
        case op.Launch():
            return cut_launch(operation, around)
        case op.HostCall():
            return cut_host_call(operation, around)
        case op.Loop(until=until):
            cause = "has `until`" if until else "has a number of passes that is known only during the run"
            raise CannotCut(f"it is a loop that {cause}", remedy="give the loop a fixed number of passes")
        case op.Let():
            raise CannotCut("it reads an element that is chosen during the run")
    raise CannotCut("its data is loaded on a condition")
