"""What a loop on tiles computes, against NumPy, and which loops are left alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import write_spec

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options, make_plan
from pipeline.planner.blocking import kernels, rewriting
from pipeline.planner.folding import costs as folding_costs
from pipeline.runtime.machine import OpenCLMachine

HEAT = Path(__file__).parents[2] / "benchmarks/loops/heat.toml"
SWAP = '{ swap = ["u", "v"] }'
STEP = '{ kernel = "step", args = ["u", "v", "w", "h"], global = ["w", "h"] }'
AVERAGE = "b[at] = x > 0 && x < w - 1 && y > 0 ? (a[at - 1] + a[at + 1] + a[at - w]) / 3 : a[at];"


def spec_of(body, code=AVERAGE, loop='for = "t in range(11)"', w=45, h=37):
    return f"""
        params = {{ w = {w}, h = {h} }}
        kernels.k.source = '''
        kernel void step(global const float *a, global float *b, int w, int h) {{
            int x = get_global_id(0), y = get_global_id(1), at = y * w + x;
            {code}
        }}'''
        [buffers]
        u = {{ dtype = "float32", shape = ["h", "w"], fill = "(i * 7 + j * j) % 31", output = true }}
        v = {{ like = "u", fill = "(i * j) % 5", output = true }}
        [[tasks]]
        name = "steps"
        {loop}
        body = [{body}]
    """


def start(w=45, h=37):
    i, j = np.indices((h, w))
    return ((i * 7 + j * j) % 31).astype(np.float32), (i * j % 5).astype(np.float32)


def job_of(folder, text, **options):
    machine = OpenCLMachine()
    return Job(resolve_on(machine, write_spec(folder, text), Request()).graph, machine, Options(**options))


def said(plan):
    return [decision.text for decision in plan.decisions if "tile" in decision.text]


def averaged(passes):
    u, v = start()
    for _ in range(passes):
        v = u.copy()
        v[1:, 1:-1] = (u[1:, :-2] + u[1:, 2:] + u[:-1, 1:-1]) / 3
        u, v = v, u
    return u, v


def plan_for_a_gpu(spec, repeated=True, fold=True, **params):
    graph = resolve_on(OpenCLMachine(launching=False), spec, Request(params=params)).graph
    gpu = {"is_cpu": False, "is_intel_cpu": False, "has_ptx": True, "takes_tickets": True, "compute_units": 132}
    gpu |= {"max_work_group_size": 1024, "local_mem_size": 48 << 10, "global_mem_size": 80 << 30}
    gpu |= {"shares_host_memory": False, "is_pocl_cpu": False, "cuts_loops_short": False}
    targets = {name: replace(target, **gpu) for name, target in graph.targets.items()}
    return make_plan(replace(graph, targets=targets), Options(repeated=repeated, fold=fold))


@pytest.mark.parametrize("value", ["u.T", "np.roll(u, 1, 1)", "u[:, np.arange(36, -1, -1)]"])
def test_a_statement_that_reads_far_away_is_not_put_on_tiles(tmp_path, tile_with, value):
    job = job_of(tmp_path, spec_of(f'{{ compute = "v = {value.replace("np.", "")} + 1" }}, {SWAP}', w=37))
    assert not any("passes to a launch" in text for text in said(job.plan))
    u = start(w=37)[0]
    for _ in range(11):
        u = eval(value, {"np": np, "u": u}) + 1
    assert_array_equal(job.run({}).outputs["u"], u)


def test_both_buffers_end_as_they_would_have(tmp_path, tile_with):
    job = job_of(tmp_path, spec_of(f"{STEP}, {SWAP}"))
    assert said(job.plan) == ["steps: 4 passes to a launch, in tiles of 32 x 16"]
    for _ in range(2):
        outputs = job.run({}).outputs
        assert_allclose([outputs["u"], outputs["v"]], averaged(11), rtol=1e-5)


@pytest.mark.usefixtures("on_a_device_that_folds")
def test_a_loop_on_tiles_can_be_folded(tmp_path, tile_with, monkeypatch):
    monkeypatch.setattr(folding_costs, "check_gain", lambda *_: None)
    job = job_of(tmp_path, spec_of(f"{STEP}, {SWAP}", loop='for = "t in range(203)"'), repeated=True)
    assert said(job.plan) and job.plan.folds
    outputs = job.run({}).outputs
    assert_allclose([outputs["u"], outputs["v"]], averaged(203), rtol=1e-4)


@pytest.mark.parametrize("fault", ["does not build", "does not fit"])
def test_a_kernel_that_is_of_no_use_leaves_the_loop_as_it_is_written(tmp_path, tile_with, monkeypatch, fault):
    if fault == "does not fit":
        tile_with(width=64, height=1 << 14)
    else:
        monkeypatch.setattr(rewriting, "remembered", lambda *arguments: arguments[-1]())
        monkeypatch.setattr(kernels, "render", lambda module: "#error")
    job = job_of(tmp_path, spec_of(f"{STEP}, {SWAP}"))
    assert "not tiled, since the driver could not build its kernel, or" in said(job.plan)[0]
    assert_allclose(job.run({}).outputs["u"], averaged(11)[0], rtol=1e-5)


def test_statements_over_slices_keep_each_buffers_edge(tmp_path, tile_with):
    line = "v[1:-1, 1:-1] = 0.3 * (u[1:-1, :-2] + u[2:, 1:-1]) - u[:-2, 2:] / (t + 2)"
    job = job_of(tmp_path, spec_of(f'{{ compute = "{line}" }}, {SWAP}'))
    assert "in tiles of" in said(job.plan)[0]
    u, v = start()
    for t in range(11):
        v[1:-1, 1:-1] = np.float32(0.3) * (u[1:-1, :-2] + u[2:, 1:-1]) - u[:-2, 2:] / np.float32(t + 2)
        u, v = v, u
    outputs = job.run({}).outputs
    assert_array_equal([outputs["u"], outputs["v"]], [u, v])


def test_fused_statements_run_on_tiles_together(tmp_path, tile_with):
    lines = ["mean = (u[:, :-2] + u[:, 2:]) * 0.5", "v[:, 1:-1] = where(mean > 9, mean - 1, u[:, 1:-1] + mean)"]
    job = job_of(tmp_path, spec_of(", ".join([*(f'{{ compute = "{line}" }}' for line in lines), SWAP])))
    assert "in tiles of" in said(job.plan)[0]
    u, v = start()
    for _ in range(11):
        mean = (u[:, :-2] + u[:, 2:]) * np.float32(0.5)
        v[:, 1:-1] = np.where(mean > 9, mean - 1, u[:, 1:-1] + mean)
        u, v = v, u
    outputs = job.run({}).outputs
    assert_array_equal([outputs["u"], outputs["v"]], [u, v])


def test_a_wave_reads_its_own_element_of_two_passes_before(tmp_path, tile_with):
    code = "if (x > 0 && x < w - 1) b[at] = a[at - 1] + a[at + 1] - b[at];"
    job = job_of(tmp_path, spec_of(f"{STEP}, {SWAP}", code))
    assert "in tiles of" in said(job.plan)[0]
    u, v = start()
    for _ in range(11):
        v[:, 1:-1] = u[:, :-2] + u[:, 2:] - v[:, 1:-1]
        u, v = v, u
    outputs = job.run({}).outputs
    assert_array_equal([outputs["u"], outputs["v"]], [u, v])


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("b[at] = a[y * w + (x + 1) % w];", 'step may read "u" far from its own element (spec.toml:5)'),
        ("b[at] = a[max(at - 1, 0)];", 'step may read "u" far from its own element (spec.toml:5)'),
        ("b[at] = a[(int)a[at]];", 'step may read "u" far from its own element (spec.toml:5)'),
        ("if (x) b[at] = b[at - 1];", 'step writes "v", and may touch more of it than its own element (spec.toml:5)'),
        ("if (x < w - 1) b[at] = vload2(0, a + at).y;", 'step uses "u" other than by a plain index (spec.toml:5)'),
        ("b[at] = ((global const uchar *)a)[4 * at + 1];", "step casts a pointer (spec.toml:5)"),
        ("b[at] = a[at] + get_local_id(0);", "step asks for its group, and the spec gives no local"),
        ("barrier(0); b[at] = a[at];", "step has barriers or local memory of its own (spec.toml:5)"),
    ],
)
def test_what_is_no_stencil_is_left_alone(tmp_path, code, reason):
    plan = plan_for_a_gpu(write_spec(tmp_path, spec_of(f"{STEP}, {SWAP}", code, 'for = "t in range(5000)"', 256, 256)))
    assert said(plan) == [f"steps: not tiled, since {reason}"]


PLAIN, ALIKE, CLAMPED = "a[at + 1]", "a[1 + (y * w + x)]", "a[y * w + min(x + 1, w - 1)]"


def verdict_on(folder, code, second):
    """ONE and TWO in the code are loads of the same element."""
    code = "if (x < w - 1) { " + code.replace("ONE", PLAIN).replace("TWO", second) + " }"
    spec = write_spec(folder, spec_of(f"{STEP}, {SWAP}", code, 'for = "t in range(5000)"', 256, 256))
    return said(plan_for_a_gpu(spec))[0]


@pytest.mark.parametrize(
    "code",
    [
        "b[at] = (a[at] + 0.7f * ONE) * (1 - TWO * 0.7f);",
        "float p, q; p = ONE; q = TWO; b[at] = (a[at] + 0.7f * p) * (1 - q * 0.7f);",
        "float p = ONE, s = a[at] + 0.7f * p; p = TWO; b[at] = s * (1 - 0.7f * p);",
        "float p = ONE; p *= 0.7f; b[at] = (a[at] + p) * (1 - TWO * 0.7f);",
        "float k; k = 0.7f; b[at] = (a[at] + k * ONE) * (1 - TWO * 0.7f);",
        "float p[2] = {ONE, TWO}; b[at] = (a[at] + 0.7f * p[0]) * (1 - p[1] * 0.7f);",
        "float p[2] = {ONE, TWO}, s = 0; for (int k = 0; k < 2; k++) s = s + 0.7f * p[k]; b[at] = s;",
        "float p, *to = &p; *to = ONE; b[at] = (a[at] + 0.7f * p) * (1 - TWO * 0.7f);",
    ],
    ids=["direct", "assigned", "reassigned", "compound", "assigned factor", "array", "loop", "pointer"],
)
def test_a_product_twice_is_tiled_only_if_its_indices_are_written_alike(tmp_path, code):
    assert "in tiles of" in verdict_on(tmp_path, code, ALIKE)
    refusal = "not tiled, since step may have one product twice, with its indices written in two ways (spec.toml:5)"
    assert refusal in verdict_on(tmp_path, code, CLAMPED)


@pytest.mark.parametrize(
    "code",
    [
        "b[at] = 0.7f * ONE - 0.2f * TWO;",
        "float s = 0; s += 0.3f * TWO; s += 0.3f * a[at]; b[at] = ONE + 1.5f * (ONE - s);",
    ],
)
def test_different_products_of_one_element_are_tiled(tmp_path, code):
    assert "in tiles of" in verdict_on(tmp_path, code, CLAMPED)


def test_the_cost_decides(tmp_path):
    small, large = plan_for_a_gpu(HEAT), plan_for_a_gpu(HEAT, n=4096, steps=200)
    assert "in tiles of" in said(small)[0] and small.folds
    assert "in tiles of 64 x 64" in said(large)[0] and not large.folds
    assert said(plan_for_a_gpu(HEAT, repeated=False)) == [
        "for: not tiled, since it is too short to repay one more build"
    ]
    assert not said(plan_for_a_gpu(HEAT, fold=False))
    heavy = "float s = a[max(y - 1, 0) * w + x]; for (int k = 0; k < 40; k++) s = sin(s); b[at] = s;"
    spec = write_spec(tmp_path, spec_of(f"{STEP}, {SWAP}", heavy, 'for = "t in range(200)"', 4096, 4096))
    assert "would cost about as much as it saves" in said(plan_for_a_gpu(spec))[0]


def test_a_cpu_keeps_the_loop_as_it_is_written(tmp_path):
    graph = resolve_on(OpenCLMachine(launching=False), HEAT, Request(params={"n": 2048})).graph
    on_a_cpu = replace(graph, targets={name: replace(each, is_cpu=True) for name, each in graph.targets.items()})
    assert not said(make_plan(on_a_cpu, Options(repeated=True)))
