"""The waits of a folded loop part every two steps that clash, on any path through it.

A missing wait is a race that a run seldom shows, so the paths are simulated.
"""

import random

import pytest
from folding.random_loops import LoopMaker
from support import write_spec

from pipeline.engine.job import resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir import operations as op
from pipeline.ir.plan import all_steps
from pipeline.ir.usage import uses
from pipeline.planner import Options, make_plan
from pipeline.planner.folding.waits import find_waits
from pipeline.runtime.machine import OpenCLMachine


def path_through(steps, chance):
    for step in steps:
        if step.operation.origin.when is not True and chance.random() < 0.5:
            continue
        if isinstance(step.operation, op.Loop):
            for _ in range(chance.randrange(4)):
                yield from path_through(step.body, chance)
        else:
            yield step


def races(path, plan, sharing, waits):
    held = {slot: slot for slot in plan.slot_of.values()}
    accesses, barriers = [], 0  # the accesses since all the groups last met
    for step in path:
        if isinstance(swap := step.operation, op.Swap):
            first, second = plan.slot_of[swap.first.buffer], plan.slot_of[swap.second.buffer]
            held[first], held[second] = held[second], held[first]
            continue
        barriers += step.number in waits
        if waits.get(step.number) == "groups":
            accesses = []
        who = sharing[step.number]
        own = [(held[plan.slot_of[use.buffer]], use) for use in uses(step.operation) if use.reads or use.writes]
        for memory, use in own:
            for old_memory, old, old_who, old_barriers in accesses:
                overlaps = memory == old_memory and max(use.start, old.start) < min(use.stop, old.stop)
                in_one_group = who == old_who == "first" or (old_who == "repeated" and not use.writes)
                if overlaps and (use.writes or old.writes) and not (in_one_group and barriers > old_barriers):
                    yield step.number
        accesses += [(memory, use, who, barriers) for memory, use in own]


@pytest.mark.parametrize("seed", range(12))
def test_no_path_has_a_race(tmp_path, seed):
    spec = write_spec(tmp_path, LoopMaker(seed, lenient=True).spec())
    plan = make_plan(resolve_on(OpenCLMachine(launching=False), spec, Request()).graph, Options(fold=False))
    (loop,) = [step for step in plan.steps if isinstance(step.operation, op.Loop)]
    chance, without_waits = random.Random(seed), 0
    for _ in range(30):
        kinds = chance.choices(["shared", "first", "first", "repeated"], k=3)
        sharing = {step.number: chance.choice(kinds) for step in all_steps([loop])}
        waits = find_waits(loop, plan, lambda step, sharing=sharing: sharing[step.number])
        path = [step for _ in range(4) for step in path_through(loop.body, chance)]
        assert not list(races(path, plan, sharing, waits))
        without_waits += any(True for _ in races(path, plan, sharing, {}))
    assert without_waits
