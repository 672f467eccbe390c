"""The verifier passes the plans of random graphs, and objects to plans that are damaged."""

import os
from dataclasses import replace
from itertools import product

import pytest
from graphs.generator import Recipe, random_spec
from planner.planning import checked_plan, graph_of, plan_of, steps_of
from planner.verifier import Unsound, verify

from pipeline import SpecError
from pipeline.ir import operations as op
from pipeline.ir.target import Target
from pipeline.planner import Options, make_plan

COUNT = 6 * int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))
FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
MACHINES = [
    {},
    {"default": Target(is_cpu=True, out_of_order=False, alignment=128)},
    {"default": Target(is_cpu=True, concurrent_launches=False)},
    {"default": Target(identity="one"), "other": Target(identity="two")},
    {"default": Target(identity="one"), "other": Target(identity="two", context=1)},
    {name: Target(identity=name, context=number) for number, name in enumerate(["default", "other", "third"])},
]
EVERY_OPTION = [Options(*switches) for switches in product([True, False], repeat=5)]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_plans_are_sound(tmp_path, seed):
    targets = MACHINES[seed % len(MACHINES)]
    devices = {name: {} for name in targets} if len(targets) > 1 else {}
    recipe = Recipe(n=1 << 18 if seed % 3 == 0 else 128, devices=devices, tasks=20)
    graph = graph_of(tmp_path, random_spec(seed, recipe), **targets)
    for options in EVERY_OPTION[:2] + EVERY_OPTION[2 + seed % 10 :: 10]:
        checked_plan(graph, options)

    # With a little less memory than it would like, the planner must share more or refuse.
    room = make_plan(graph, Options()).device_bytes - 1
    cramped = {name: replace(target, global_mem_size=room) for name, target in graph.targets.items()}
    try:
        checked_plan(replace(graph, targets=cramped), Options())
    except SpecError as error:
        assert [diagnostic.code for diagnostic in error.diagnostics] == ["device-memory"]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT // 3))
def test_the_short_cuts_for_large_graphs_are_sound(tmp_path, monkeypatch, seed):
    """With their limits lowered, small graphs take them too."""
    limits = {
        "analysis.hazards._CROWD": 1,
        "analysis.happens_before._WINDOW": 3,
        "analysis.happens_before._MASK": 7,
        "transforms.liveness._MOST_WALKS": 1,
        "schedule.memory._WIDEST_FRONT": 1,
    }
    for name, value in limits.items():
        monkeypatch.setattr(f"pipeline.planner.{name}", value)
    checked_plan(graph_of(tmp_path, random_spec(seed, Recipe(tasks=30))), Options())


def flip(src, dst):
    return {"kernel": "flip", "args": {"src": src, "dst": dst}, "global": "n"}


def spec_of(*tasks):
    buffers = {name: {"dtype": "uint32", "shape": "n"} for name in "abcd"}
    buffers["a"]["input"] = buffers["d"]["output"] = True
    return {"params": {"n": 64}, "kernels": {"all": {"file": "all.cl"}}, "buffers": buffers, "tasks": list(tasks)}


def with_steps(plan, change):
    def changed(steps):
        return tuple(change(replace(step, body=changed(step.body))) for step in steps)

    return replace(plan, steps=changed(plan.steps))


def in_one_slot(plan, first, second):
    slots, number = list(plan.slots), plan.slot_of[first]
    slots[number] = replace(slots[number], buffers=(first, second))
    return replace(plan, slots=tuple(slots), slot_of={**plan.slot_of, second: number})


def test_it_misses_no_wait_of_a_diamond(tmp_path):
    join = {"kernel": "blend", "args": {"a": "b", "b": "c", "dst": "d", "k": 1}, "global": "n"}
    plan = plan_of(tmp_path, spec_of(flip("a", "b"), flip("a", "c"), join))
    edges = [(step, wait) for step in plan.steps for wait in step.waits]
    assert len(edges) == 5
    for victim, wait in edges:
        fewer = replace(victim, waits=tuple(other for other in victim.waits if other != wait))
        with pytest.raises(Unsound, match="race"):
            verify(with_steps(plan, lambda step, fewer=fewer: fewer if step.number == fewer.number else step))


def test_it_sees_races_between_passes(tmp_path):
    plan = plan_of(tmp_path, spec_of({"for": "t in range(5)", "body": [flip("a", "d"), {"swap": ["a", "d"]}]}))
    with pytest.raises(Unsound, match="race"):
        verify(with_steps(plan, lambda step: replace(step, later_waits=step.waits)))


def test_it_sees_a_value_destroyed_by_sharing(tmp_path):
    spec = spec_of(flip("a", "b"), flip("a", "c"), flip("b", "d"))
    plan = plan_of(tmp_path, spec, overlap=False, reuse=False)
    with pytest.raises(Unsound, match="lost"):
        verify(in_one_slot(plan, "b", "c"))


def test_it_sees_a_value_destroyed_only_for_the_next_pass(tmp_path):
    def shared(passes):
        spec = spec_of(*passes([flip("a", "b"), flip("b", "c"), flip("c", "d")]))
        return in_one_slot(plan_of(tmp_path, spec, overlap=False, reuse=False), "a", "c")

    verify(shared(lambda body: body))
    with pytest.raises(Unsound, match="lost"):
        verify(shared(lambda body: [{"for": "t in range(5)", "body": body}]))


def test_it_sees_a_missing_zero_fill_behind_a_skipped_step(tmp_path):
    plan = plan_of(tmp_path, spec_of(flip("a", "d") | {"when": "a[0] > 0"}))
    (zero,) = steps_of(plan, op.Fill)
    nothing = replace(zero, operation=op.Let(zero.operation.origin, ()))
    with pytest.raises(Unsound, match="lost"):
        verify(with_steps(plan, lambda step: nothing if step.number == zero.number else step))
