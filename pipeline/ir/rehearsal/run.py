"""One rehearsal, from a launch to its hazards."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

import numpy as np

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import reachable
from pipeline.ir.kernel.types import Pointer, is_integer
from pipeline.ir.rehearsal.control import Halt
from pipeline.ir.rehearsal.far_writers import far_writers
from pipeline.ir.rehearsal.races import race_in
from pipeline.ir.rehearsal.records import Hazard, Staging
from pipeline.ir.rehearsal.scatters import race_of_scatter
from pipeline.ir.rehearsal.statements import Interpreter
from pipeline.ir.rehearsal.values import UNFOLLOWED, UNKNOWN, Backing, Lanes
from pipeline.ir.rehearsal.work_items import SampledItems

_MOST_FAR_WRITERS = 4


def rehearse(module: ir.Module, kernel: str, staging: Staging) -> list[Hazard]:
    """Each hazard is there whatever the buffers hold. There is at most one of a kind for each piece of memory."""
    if max(staging.global_size) + max(staging.offset, default=0) >= 1 << 62:
        return []
    items = SampledItems(staging)
    interpreter = played(module, kernel, staging, items)
    if hazards := _hazards(interpreter, items):
        return hazards
    logs = [log for log in interpreter.memory.log.values() if log[0].region.space == "global"]
    pairs = list(islice((pair for log in logs for pair in far_writers(log, items)), _MOST_FAR_WRITERS))
    if not pairs:
        return []
    items = SampledItems(staging, [item for pair in pairs for item in pair])
    return _hazards(played(module, kernel, staging, items), items)


def played(module: ir.Module, kernel: str, staging: Staging, items: SampledItems) -> Interpreter:
    """The interpreter as it stands after running these work-items as far as it can."""
    function = next(each for each in module.functions if each.name == kernel)
    interpreter = Interpreter(reachable(module, kernel), items)
    arguments = [_argument(parameter, staging) for parameter in function.parameters]
    for argument in arguments:
        if argument.region and argument.region.space == "local":
            interpreter.memory.add_local(argument.region)
    with np.errstate(all="ignore"), suppress(Halt, RecursionError):
        interpreter.call(kernel, arguments)
    return interpreter


def _hazards(interpreter: Interpreter, items: SampledItems) -> list[Hazard]:
    memory, divergence = interpreter.memory, interpreter.control.divergence
    with np.errstate(all="ignore"):
        races = {buffer: race for buffer, log in memory.log.items() if (race := race_in(log, memory, items))}
    for scatter, earlier in memory.scatters.values():
        if race := race_of_scatter(scatter, earlier, memory, items):
            races.setdefault(scatter.region.binding.buffer, race)
    # A read that only comes too early is a race.
    unwritten = [read for region, read in memory.unwritten.items() if region.binding.buffer not in races]
    return [*memory.strays.values(), *races.values(), *unwritten, *([divergence] if divergence else [])]


def _argument(parameter: ir.Variable, staging: Staging) -> Lanes:
    name, type = parameter.name, parameter.type
    if not isinstance(type, Pointer):
        if is_integer(type) and name in staging.scalars:
            return Lanes(np.uint64(staging.scalars[name] % (1 << 64)).astype(type.scalar))
        return Lanes(UNKNOWN.data, UNFOLLOWED)
    if name not in staging.pointers:
        return UNKNOWN
    return Lanes(np.int64(0), region=Backing(name, type.space, type.target, staging.pointers[name]))
