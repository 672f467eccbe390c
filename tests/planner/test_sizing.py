"""The geometry that a plan holds, for kernels whose limits are only described."""

import tomllib
from math import prod

import pytest
from planner.planning import checked_plan, graph_of, plan_of

from pipeline.diagnostics import Problem
from pipeline.ir import operations as op
from pipeline.ir.geometry import KernelLimits, Piece
from pipeline.ir.plan import launches_of
from pipeline.ir.target import Target
from pipeline.planner import Options
from pipeline.planner.schedule.geometry import exceeded_by_generated, pieces_for, size_launches

GPU = Target(compute_units=132, max_work_group_size=1024, max_work_item_sizes=(1024, 1024, 64), local_mem_size=1024)
ROOMY, TIGHT = KernelLimits(1024, 1024, 0), KernelLimits(16, 16, 0)
KERNELS = """
kernels.k.source = '''
kernel void mark(global int *y) { y[get_global_id(0)] = 1; }
kernel void share(global int *y, local int *tile) { tile[0] = 1; y[get_global_id(0)] = tile[0]; }
'''
buffers.y = { dtype = "int32", shape = 65537, output = true }
"""


def limits_of(plan, limits):
    return {number: limits for number, _ in launches_of(plan.steps)}


def geometry_of(folder, task, limits=ROOMY, may_split=True):
    plan = plan_of(folder, tomllib.loads(f"{KERNELS}tasks = [{task}]"), GPU)
    by_step = limits_of(plan, limits)
    sized, problems = size_launches(plan, by_step, () if may_split else by_step)
    assert not problems
    (geometry,) = sized.geometry.values()
    return geometry


def test_a_prime_range_is_a_body_and_a_tail(tmp_path):
    geometry = geometry_of(tmp_path, '{ kernel = "mark", global = 65537 }')
    assert geometry.pieces == (Piece((65536,), (256,), None), Piece((1,), (1,), (65536,)))
    assert geometry.commands == 2


def test_a_range_can_be_kept_whole(tmp_path):
    geometry = geometry_of(tmp_path, '{ kernel = "mark", global = 65537 }', may_split=False)
    assert geometry.pieces == (Piece((65537,), (1,), None),)


def test_a_late_range_has_a_rule_within_the_kernels_limit(tmp_path):
    task = '{ for = "i in range(3)", body = [{ kernel = "mark", global = "1024 * i" }] }'
    rule, pieces = geometry_of(tmp_path, task, TIGHT)
    assert pieces is None
    assert pieces_for(rule, op.Range((0,)), {}) == ()
    assert pieces_for(rule, op.Range((2048,)), {}) == (Piece((2048,), (16,), None),)


def test_local_memory_that_varies_is_checked_on_each_pass(tmp_path):
    launch = '{ kernel = "share", args = { tile = { local = "i + 1" } }, global = 64 }'
    rule, pieces = geometry_of(tmp_path, f'{{ for = "i in range(300)", body = [{launch}] }}')
    index = rule.scratch[0].count.operands[0].name
    assert pieces is None
    assert pieces_for(rule, rule.range, {index: 255}) == (Piece((64,), (64,), None),)
    with pytest.raises(Problem, match="of local memory"):
        pieces_for(rule, rule.range, {index: 256})


def test_every_launch_that_cannot_be_sized_has_its_problem(tmp_path):
    tasks = ", ".join(f'{{ kernel = "mark", global = 64, local = {local} }}' for local in (32, 16, 64))
    plan = plan_of(tmp_path, tomllib.loads(f"{KERNELS}tasks = [{tasks}]"), GPU)
    first, second, third = limits = limits_of(plan, TIGHT)
    sized, problems = size_launches(plan, limits)
    assert list(sized.geometry) == [second]
    assert "[32] are too large" in problems[first].message
    assert "[64] are too large" in problems[third].message
    assert exceeded_by_generated(plan, limits) == {}


def test_a_generated_kernel_that_is_too_large_lowers_its_target(tmp_path):
    spec = tomllib.loads("""
    buffers.x = { dtype = "float32", shape = 1000000 }
    buffers.total = { output = true }
    tasks = [{ compute = "total = sum(x)" }]
    """)
    plan = plan_of(tmp_path, spec)
    assert exceeded_by_generated(plan, limits_of(plan, ROOMY)) == {}
    assert exceeded_by_generated(plan, limits_of(plan, TIGHT)) == {"default": 16}
    again = checked_plan(graph_of(tmp_path, spec, default=Target(max_work_group_size=16)), Options())
    sized, problems = size_launches(again, limits_of(again, TIGHT))
    assert not problems
    assert max(prod(piece.local_size) for _, pieces in sized.geometry.values() for piece in pieces) == 16
