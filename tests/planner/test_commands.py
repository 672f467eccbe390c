"""The commands that the executor walks."""

from dataclasses import replace

import pytest
from planner.planning import plan_of

from pipeline.ir.commands import LaneCommand, LoopCommand
from pipeline.ir.target import Target
from pipeline.planner.schedule.commands import with_lanes_in_order
from pipeline.runtime.fitting import NO_LIMITS, DriverLimits, until_it_fits

OUT_OF_ORDER = replace(Target(), out_of_order=True)


def flips(tasks):
    buffers = {"a": {"dtype": "uint32", "shape": 64, "input": True}, "b": {"like": "a", "output": True}}
    return {"params": {"n": 64}, "kernels": {"all": {"file": "all.cl"}}, "buffers": buffers, "tasks": tasks}


def flip(src, dst):
    return {"kernel": "flip", "args": {"src": src, "dst": dst}, "global": 64}


@pytest.mark.parametrize(
    ("size", "pieces"), [(1001, [(1, 0, 1001)]), ((1 << 20) + 3, [(16, 0, 1 << 20), (1, 1 << 20, 3)])]
)
def test_only_a_large_fill_is_cut_for_a_wide_pattern(tmp_path, size, pieces):
    plan = plan_of(tmp_path, {"buffers": {"a": {"dtype": "uint8", "shape": size, "output": True}}})
    (fill,) = plan.commands.fills.values()
    assert [(len(pattern), offset, nbytes) for pattern, offset, nbytes in fill] == pieces


def test_a_lane_that_is_in_order_needs_no_wait_lists(tmp_path):
    plan = plan_of(tmp_path, flips([flip("a", "b"), flip("b", "a"), flip("a", "b")]), OUT_OF_ORDER)
    assert any(command.wait_list for command in plan.commands.top)
    ordered = with_lanes_in_order(plan).commands.top
    assert not any(command.wait_list for command in ordered)
    assert [command.device_waits for command in ordered] == [step.waits for step in plan.steps]


def test_later_passes_wait_for_the_pass_before(tmp_path):
    plan = plan_of(tmp_path, flips([{"for": "t in range(9)", "body": [flip("a", "b"), flip("b", "a")]}]))
    (loop,) = (command for command in plan.commands.top if isinstance(command, LoopCommand))
    first, later, last = loop.first_pass[0], loop.later_passes[0], loop.first_pass[-1]
    assert isinstance(first, LaneCommand)
    assert last.step in later.device_waits and last.step not in first.device_waits
    assert list(loop.inside) == [loop.step, first.step, last.step]


def test_attempts_go_on_while_limits_tighten():
    def halving(limits):
        most = limits.groups.get("default", 256)
        return most, DriverLimits({"default": most // 2}) if most > 32 else NO_LIMITS

    assert until_it_fits(halving) == (32, DriverLimits({"default": 32}))


def test_the_first_attempt_stands_if_no_limit_mends_it():
    assert until_it_fits(lambda limits: (limits, DriverLimits({"default": 16}))) == (NO_LIMITS, NO_LIMITS)
