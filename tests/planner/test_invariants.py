"""The examples keep the invariants, and the invariants name the pass that breaks a draft."""

from dataclasses import replace

import pytest
from planner.invariants import ESTABLISHED, Invariants, Malformed
from planner.planning import checked_plan, graph_of
from support import ROOT

from pipeline.frontend.resolve import NominalMachine, Request, resolve
from pipeline.ir import operations as op
from pipeline.planner import Options, make_plan
from pipeline.planner.passes import PASSES

SPEC = {
    "params": {"n": 32},
    "kernels": {"all": {"file": "all.cl"}},
    "buffers": {
        "a": {"dtype": "uint32", "shape": 64, "input": True},
        "b": {"like": "a"},
        "c": {"like": "a", "output": True},
    },
    "tasks": [
        {"kernel": "flip", "args": {"src": "a[1:33]", "dst": "b"}, "global": 32},
        {"let": {"first": "b[0]"}},
        {"compute": "c = b + first"},
    ],
}


def without(kind):
    return lambda draft: draft.changed(step for step in draft.operations if not isinstance(step, kind))


def with_no_roles(draft):
    return draft.changed(draft.operations, [replace(buffer, role="declared") for buffer in draft.buffers.values()])


def undone(draft):
    return draft.changed(draft.source.operations)


@pytest.mark.parametrize(
    ("name", "damage", "fault"),
    [
        ("stage_views", lambda draft: replace(draft, buffers=draft.source.buffers), "unknown buffer"),
        ("stage_views", with_no_roles, "no role"),
        ("fuse", undone, "unaligned view of a"),
        ("prune", without(op.Download), "Download c is lost"),
        ("merge_lets", without(op.Let), "first is read before it is set"),
        ("generate_kernels", lambda draft: replace(draft, programs=draft.source.programs), "no program"),
        ("assign_slots", lambda draft: replace(draft, slots=draft.slots[1:]), "no slot"),
        ("look_ahead", lambda draft: replace(draft, steps=draft.steps[::-1]), "in their order"),
    ],
)
def test_a_damaged_draft_is_refused(tmp_path, name, damage, fault):
    check = Invariants()
    with pytest.raises(Malformed, match=f"after {name}: .*{fault}"):
        make_plan(
            graph_of(tmp_path, SPEC), Options(), lambda ran, draft: check(ran, damage(draft) if ran == name else draft)
        )


@pytest.mark.parametrize("spec", sorted((ROOT / "specs").glob("*.toml")), ids=lambda spec: spec.stem)
def test_the_examples_are_well_formed_after_each_pass(spec):
    graph = resolve(spec, Request(machine=NominalMachine())).complete()
    for options in (Options(), Options(repeated=True, fuse=False)):
        checked_plan(graph, options)


def test_the_observer_sees_every_pass(tmp_path):
    check = Invariants()
    make_plan(graph_of(tmp_path, SPEC), Options(repeated=True), check)
    assert check.passes == ["resolve", *(one.name for one in PASSES)]
    assert set(ESTABLISHED) <= set(check.passes)
