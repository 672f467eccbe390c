"""What each pass achieves, on small specs. Every plan here also goes through the verifier."""

from itertools import pairwise

import pytest
from planner.planning import plan_of, steps_of

from pipeline import SpecError
from pipeline.ir import operations as op
from pipeline.ir.plan import Decision, all_steps
from pipeline.ir.target import Target

N = 1024
BYTES = 4 * N


def spec_of(tasks, inputs="a", outputs="r", others="", **declared):
    """Buffers are named by words. Compute statements may declare more."""
    buffers = {name: {"dtype": "uint32", "shape": "n"} for name in f"{inputs} {outputs} {others}".split()} | declared
    for key, names in (("input", inputs), ("output", outputs)):
        for name in names.split():
            buffers[name] = buffers[name] | {key: True}
    tasks = [{"compute": task} if isinstance(task, str) else task for task in tasks]
    return {"params": {"n": N}, "kernels": {"all": {"file": "all.cl"}}, "buffers": buffers, "tasks": tasks}


def launch(kernel, src, dst, **keys):
    """`flip` provably writes all of `dst`, and `odd` does not."""
    name = "".join(filter(str.isalnum, f"to {dst}"))
    return {"kernel": kernel, "args": {"src": src, "dst": dst}, "global": "n", "name": name, **keys}


def flip(src, dst, **keys):
    return launch("flip", src, dst, **keys)


def loop(*body, **keys):
    return {"for": "t in range(10)", "body": [{"compute": t} if isinstance(t, str) else t for t in body], **keys}


def launches(plan):
    return {step.operation.origin.name: step for step in steps_of(plan, op.Launch)}


def zeroed(plan):
    return {step.operation.view.buffer for step in steps_of(plan, op.Fill)}


def follows(plan, later, earlier):
    steps, pending, seen = list(all_steps(plan.steps)), [later.number], set()
    while pending:
        waits = set(steps[pending.pop()].waits) - seen
        seen |= waits
        pending += waits
    return earlier.number in seen


# Fusion


@pytest.mark.parametrize(
    ("statements", "outputs"),
    [
        pytest.param(["b = a + 1", "c = b * b", "r = c - 2"], "r", id="chain"),
        pytest.param(["b = a + 1", "r = b * 2", "s = b * 3"], "r s", id="fork"),
        pytest.param(["b = a + 1", "c = b * 2", "d = b * 3", "r = c ^ d"], "r", id="diamond"),
        pytest.param(["r = a + 1", "s = r * 2"], "r s", id="an output feeds another"),
        pytest.param(["r = a + 1", "s = a * 2"], "r s", id="siblings"),
        pytest.param(["r = a", "r = r + 1", "r = r * r"], "r", id="in place"),
    ],
)
def test_statements_fuse_and_intermediates_get_no_memory(tmp_path, statements, outputs):
    spec = spec_of(statements, outputs=outputs)
    plan = plan_of(tmp_path, spec, reuse=False)
    assert len(steps_of(plan, op.Launch)) == 1
    assert set(plan.slot_of) == {"a", *outputs.split()}
    assert any(f"{len(statements)} statements are fused" in decision.text for decision in plan.decisions)
    assert len(steps_of(plan_of(tmp_path, spec, fuse=False), op.Launch)) == len(statements)


@pytest.mark.parametrize(("size", "count"), [(N, 1), (1 << 20, 2)])
def test_reductions_fuse_with_their_feed(tmp_path, size, count):
    one = {"dtype": "uint64", "shape": 1}
    spec = spec_of(["d = a - b", "e = d * d", "r = sum(e)", "s = max(d)"], "a b", "r s", r=one, s=one)
    plan = plan_of(tmp_path, spec | {"params": {"n": size}})
    assert len(steps_of(plan, op.Launch)) == count
    assert not {"d", "e"} & set(plan.slot_of)


@pytest.mark.parametrize(
    ("tasks", "count"),
    [
        pytest.param(["b = a + 1", "r = b[::-1]"], 2, id="another view"),
        pytest.param(["b = a + 1", "r = b - b[0]"], 2, id="an element"),
        pytest.param(["b = a + 1", "r = b - min(b)"], 2, id="a reduction's result"),
        pytest.param(["b = a + 1", flip("b", "c"), "r = b + c"], 3, id="a kernel between"),
        pytest.param(["b = a + 1", {"compute": "r = b", "when": "a[0] > 0"}], 2, id="another condition"),
        pytest.param(["b = a + 1", flip("a", "c"), "r = b + c"], 2, id="an independent kernel does not"),
    ],
)
def test_what_keeps_statements_apart(tmp_path, tasks, count):
    assert len(steps_of(plan_of(tmp_path, spec_of(tasks, others="b c")), op.Launch)) == count


def test_an_intermediate_under_a_condition_gets_no_memory(tmp_path):
    plan = plan_of(tmp_path, spec_of([{"compute": "b = a + 1\nr = b * b", "when": "a[0] > 0"}]))
    assert set(plan.slot_of) == {"a", "r"}


def test_statements_fuse_inside_a_loop(tmp_path):
    plan = plan_of(tmp_path, spec_of([loop("b = r + t", "r = b * a")]))
    assert len(steps_of(plan, op.Launch)) == 1
    assert set(plan.slot_of) == {"a", "r"}


# Less work


def test_dead_statements_are_dropped_but_not_kernels(tmp_path):
    spec = spec_of(["b = a + 1", "c = b[::-1]", "r = a * 2", "r = a[::-1]", flip("a", "d")], others="d")
    plan = plan_of(tmp_path, spec, fuse=False)
    assert {step.operation.statements for step in steps_of(plan, op.Launch)} == {(), ("r = a[::-1]",)}
    assert sum("dropped" in decision.text for decision in plan.decisions) == 3
    assert len(steps_of(plan_of(tmp_path, spec, fuse=False, prune=False), op.Launch)) == 5


@pytest.mark.parametrize(
    ("task", "needs_zeros"),
    [
        ("r = a", False),
        (flip("a", "r"), False),
        (launch("odd", "a", "r", access={"dst": "write"}), False),
        (loop(flip("a", "r")), False),
        ("r[1:] = a[1:]", True),
        ("r[::2] = 1", True),
        ("r = r + a", True),
        ("r[::-1] = a", False),
        (launch("odd", "a", "r"), True),
        (flip("a", "r") | {"global": "n - 1"}, True),
        (flip("a", "r", when="a[0] > 0"), True),
        (loop(flip("a", "r")) | {"for": "t in range(a[0])"}, True),
    ],
)
def test_zeros_are_dropped_only_where_that_is_proved_safe(tmp_path, task, needs_zeros):
    assert zeroed(plan_of(tmp_path, spec_of([task]))) == ({"r"} if needs_zeros else set())
    assert zeroed(plan_of(tmp_path, spec_of([task]), prune=False)) == {"r"}


def test_element_reads_share_one_wait(tmp_path):
    blend = {"kernel": "blend", "args": {"a": "a", "b": "b", "dst": "r", "k": "x + y + a[7] + b[8]"}, "global": "n"}
    spec = spec_of([{"let": {"x": "a[0] + a[1]"}}, {"let": {"y": "b[2]"}}, blend], "a b")
    assert len(steps_of(plan_of(tmp_path, spec), op.Let)) == 1


# Memory


def chain(stage, length, prefix="b", first="a", last="r"):
    names = [first, *(f"{prefix}{number}" for number in range(length - 1)), last]
    return [stage(src, dst) for src, dst in pairwise(names)], " ".join(names[1:-1])


STAGES = {
    "compute": lambda src, dst: f"{dst} = {src} + 1",
    "whole write": flip,
    "partial write": lambda src, dst: launch("odd", src, dst),
    "conditional": lambda src, dst: flip(src, dst, when=f"{src}[0] > 0"),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("options", [{}, {"repeated": True}, {"overlap": False}, {"prune": False}], ids=str)
def test_a_chain_of_32_stages_needs_three_buffers(tmp_path, stage, options):
    tasks, between = chain(STAGES[stage], 32)
    spec = spec_of(tasks, others=between)
    assert plan_of(tmp_path, spec, fuse=False, **options).device_bytes <= 3 * BYTES
    assert plan_of(tmp_path, spec, fuse=False, reuse=False, **options).device_bytes == 33 * BYTES


def test_buffers_share_inside_a_loop(tmp_path):
    tasks, between = chain(flip, 16)
    plan = plan_of(tmp_path, spec_of([loop(*tasks, {"swap": ["a", "r"]})], others=between))
    assert plan.device_bytes <= 4 * BYTES


def independent_chains(count):
    chains = [chain(flip, 4, f"c{number}_", "a", f"r{number}") for number in range(count)]
    tasks = [task for stage in zip(*(tasks for tasks, _ in chains), strict=True) for task in stage]
    outputs = " ".join(f"r{number}" for number in range(count))
    return spec_of(tasks, outputs=outputs, others=" ".join(between for _, between in chains))


def test_independent_chains_get_their_own_lanes_and_memory(tmp_path):
    plan = plan_of(tmp_path, independent_chains(8))
    steps = launches(plan)
    chains = [[f"c{number}_{stage}" for stage in range(3)] + [f"r{number}"] for number in range(8)]
    lanes = [{steps["to" + name.replace("_", "")].lane for name in names} for names in chains]
    slots = [{plan.slot_of[name] for name in names} for names in chains]
    assert [len(own) for own in lanes] == [1] * 8
    assert len(set().union(*lanes)) == 8
    assert [len(own) for own in slots] == [2] * 8
    assert len(set().union(*slots)) == 16


def test_with_more_chains_than_lanes_each_stays_on_one(tmp_path):
    steps = launches(plan_of(tmp_path, independent_chains(20)))
    lanes = [steps[f"tor{number}"].lane for number in range(20)]
    for stage in range(3):
        assert [steps[f"toc{number}{stage}"].lane for number in range(20)] == lanes
    assert {lanes.count(lane) for lane in range(8)} == {2, 3}


def test_a_serial_plan_is_one_chain_in_the_specs_order(tmp_path):
    spec = independent_chains(3)
    plan = plan_of(tmp_path, spec, overlap=False)
    assert [lane.in_order for lane in plan.lanes] == [True]
    assert list(launches(plan)) == [task["name"] for task in spec["tasks"]]


def test_disjoint_halves_are_independent(tmp_path):
    tasks = [flip("a", "r[:n]", name="low"), flip("a", "r[n:]", name="high"), flip("r[n // 2 : -n // 2]", "s")]
    plan = plan_of(tmp_path, spec_of(tasks, outputs="r s", r={"dtype": "uint32", "shape": "2 * n"}))
    low, high, middle = (launches(plan)[name] for name in ("low", "high", "tos"))
    assert not follows(plan, high, low) and not follows(plan, low, high)
    assert low.lane != high.lane
    assert follows(plan, middle, low) and follows(plan, middle, high)
    assert not steps_of(plan, op.Copy)


def test_an_unaligned_view_goes_through_a_copy(tmp_path):
    plan = plan_of(tmp_path, spec_of([flip("a[1:]", "r")], a={"dtype": "uint32", "shape": "n + 1"}))
    assert len(steps_of(plan, op.Copy)) == 1
    said = 'tor: a view of "a" goes through a copy, as it does not start at a multiple of 512 bytes'
    assert Decision(said) in plan.decisions


@pytest.mark.parametrize("view", ["r[1:]", "r[t:]"])
def test_a_copy_that_would_undo_the_kernels_other_writes_is_refused(tmp_path, view):
    task = flip("r", view, access={"src": "update", "dst": "update"}) | {"global": 1}
    with pytest.raises(SpecError, match='writes two overlapping views of "r"'):
        plan_of(tmp_path, spec_of([loop(task)]))


def test_overlap_is_given_up_to_fit(tmp_path):
    spec = independent_chains(8)
    assert not plan_of(tmp_path, spec).warnings
    plan = plan_of(tmp_path, spec, Target(global_mem_size=10 * BYTES))
    assert plan.device_bytes <= 10 * BYTES
    assert plan.warnings == ("some overlap was given up so that the buffers fit on the device",)


def test_a_graph_that_cannot_fit_names_what_is_live_at_the_peak(tmp_path):
    blend = {"kernel": "blend", "args": {"a": "b", "b": "c", "dst": "d", "k": 0}, "global": "n"}
    spec = spec_of([flip("a", "b"), flip("b", "c"), blend, flip("d", "r")], others="b c d")
    with pytest.raises(SpecError) as raised:
        plan_of(tmp_path, spec, Target(name="Tiny", global_mem_size=2 * BYTES))
    assert raised.value.diagnostics[0].message == (
        'the buffers need 12.0 KiB, but Tiny has 8.0 KiB; at the peak, in "blend", '
        "these are live: b (4.0 KiB), c (4.0 KiB), d (4.0 KiB)"
    )


def test_too_large_a_buffer_is_refused_with_the_sizes(tmp_path):
    spec = spec_of(["b = uint64(a)", "r = b[::-1]"])
    with pytest.raises(SpecError) as raised:
        plan_of(tmp_path, spec, Target(name="Tiny", max_allocation=BYTES))
    assert [diagnostic.message for diagnostic in raised.value.diagnostics] == [
        '"b" takes 8.0 KiB (uint64 [1024]), but the largest buffer on Tiny is 4.0 KiB'
    ]


# Scheduling


def test_the_critical_path_is_submitted_first(tmp_path):
    tasks, between = chain(flip, 4)
    plan = plan_of(tmp_path, spec_of([flip("a", "s"), *tasks], outputs="r s", others=between))
    assert list(launches(plan))[:3] == ["tob0", "tob1", "tob2"]


@pytest.mark.parametrize(
    "waits_for_host",
    [
        [{"python": "steps.py:stir", "args": {"src": "a", "dst": "b", "k": 1}, "writes": "dst"}, flip("b", "r")],
        [flip("a", "b"), flip("b", "r", when="b[0] > 0")],
    ],
    ids=["a host step", "an element read"],
)
def test_independent_work_goes_ahead_of_what_waits_for_the_host(tmp_path, waits_for_host):
    plan = plan_of(tmp_path, spec_of([*waits_for_host, flip("a", "c"), flip("c", "s")], outputs="r s", others="b c"))
    assert list(launches(plan))[-2:] == ["tos", "tor"]
    assert not any(follows(plan, launches(plan)["tos"], step) for step in steps_of(plan, op.HostCall | op.Let))


@pytest.mark.parametrize(
    "between",
    [
        {"compute": "b = 1"},
        {"compute": "b = 1", "when": "n < 0"},
        loop("b = 1"),
        loop("b = 1") | {"for": "t in range(0)"},
    ],
)
def test_after_holds_through_a_task_that_does_nothing(tmp_path, between):
    tasks = [flip("a", "r"), between | {"name": "idle", "after": ["tor"]}, flip("a", "s", after=["idle"])]
    plan = plan_of(tmp_path, spec_of(tasks, outputs="r s", others="b"))
    assert follows(plan, launches(plan)["tos"], launches(plan)["tor"])


@pytest.mark.parametrize(("is_cpu", "count"), [(True, 1), (False, 2)])
def test_on_a_cpu_the_steps_of_a_loop_that_wait_for_each_other_share_a_lane(tmp_path, is_cpu, count):
    body = [flip("a", "r[:n]", name="low"), flip("a", "r[n:]", name="high"), flip("r[n // 2 : -n // 2]", "a")]
    spec = spec_of([{"for": "t in range(3)", "body": body}], r={"dtype": "uint32", "shape": "2 * n"})
    steps = launches(plan_of(tmp_path, spec, Target(is_cpu=is_cpu)))
    assert len({step.lane for step in steps.values()}) == count


def test_a_driver_that_cannot_overlap_launches_gets_one_ordered_lane(tmp_path):
    plan = plan_of(tmp_path, independent_chains(8), Target(concurrent_launches=False))
    assert [lane.in_order for lane in plan.lanes] == [True]


@pytest.mark.parametrize(
    ("is_intel_cpu", "repeated", "n", "by_the_driver"),
    [
        (True, True, 2**20, False),
        (True, True, 2**10, True),
        (True, False, 2**20, True),
        (True, False, 2**25, False),
        (False, True, 2**25, True),
    ],
)
def test_a_kernel_writes_large_zeros_on_intels_runtime(tmp_path, is_intel_cpu, repeated, n, by_the_driver):
    spec = spec_of([launch("odd", "a", "r")]) | {"params": {"n": n}}
    plan = plan_of(tmp_path, spec, Target(is_cpu=True, is_intel_cpu=is_intel_cpu), repeated=repeated)
    assert (zeroed(plan), len(steps_of(plan, op.Launch))) == (({"r"}, 1) if by_the_driver else (set(), 2))
