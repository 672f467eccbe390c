"""What fused kernels give, against NumPy, and what `plan` says of them."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from folding.jobs import job_of, outcome
from folding.random_loops import toml
from fusion.random_chains import KERNELS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import cli, write_spec

import pipeline
from pipeline.engine.job import resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir.plan import launches_of
from pipeline.planner import Options, make_plan
from pipeline.planner.fusion import grouping
from pipeline.runtime.machine import OpenCLMachine

BENCHMARKS = Path(__file__).parents[2] / "benchmarks/across_kernels"
W, H = 50, 30
N = W * H
A = (np.arange(N, dtype=np.float32) * np.float32(37) % 101 / np.float32(101)).reshape(H, W)
K = np.float32(0.7)


def spec_of(tasks, shape=(H, W), **changes):
    plane = {"dtype": "float32", "shape": list(shape)}
    start = {"values": A.tolist()} if shape == (H, W) else {"random": {"seed": 1}}
    buffers = {"a": plane | start, "b": plane, "c": plane, "d": plane | {"output": True}}
    buffers |= {name: plane | keys for name, keys in changes.items()}
    return f"tasks = {toml(tasks)}\nbuffers = {toml(buffers)}\nkernels.p.file = {KERNELS}\n"


def line(kernel, src, dst, k=0.7, n=N, **keys):
    return {"kernel": kernel, "args": [src, dst, k, n], "global": n, **keys}


def plane(kernel, src, dst):
    return {"kernel": kernel, "args": [src, dst, 0.7, W, H], "global": [W, H]}


def plan_of(folder, text):
    return make_plan(resolve_on(OpenCLMachine(), write_spec(folder, text), Request()).graph, Options())


def said(plan):
    return [decision.text for decision in plan.decisions if "fused" in decision.text]


def launches(job):
    return len(list(launches_of(job.plan.steps)))


@pytest.mark.usefixtures("eager")
def test_a_product_is_rounded_before_the_next_kernel_adds_to_it(tmp_path):
    job = job_of(tmp_path, spec_of([line("scale", "a", "b"), {"compute": "c = b - 0.3"}, plane("product", "c", "d")]))
    c = A * K - np.float32(0.3)
    assert not np.array_equal(c, (A.astype(float) * float(K) - float(np.float32(0.3))).astype(np.float32))
    assert_array_equal(job.run({}).outputs["d"], c * c * K)
    assert launches(job) == 1
    assert set(job.plan.slot_of) == {"a", "d"}


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("dtype", "name"), [("float16", "half"), ("uint8", "byte")])
def test_a_narrow_store_still_rounds(tmp_path, dtype, name):
    tasks = [
        {"kernel": f"{way}_{name}", "args": [*pair, N], "global": N} for way, pair in (("to", "ab"), ("from", "bd"))
    ]
    job = job_of(tmp_path, spec_of(tasks, b={"dtype": dtype}))
    expected = A.astype(np.float16) if name == "half" else (A * 999).astype(int).astype(np.uint8) * np.float32(0.01)
    assert_array_equal(job.run({}).outputs["d"], expected)
    assert launches(job) == 1


@pytest.mark.usefixtures("in_blocks")
def test_elements_that_the_producer_leaves_read_as_before(tmp_path):
    job = job_of(tmp_path, spec_of([line("if_large", "a", "b"), plane("columns", "b", "d")], b={"fill": 5}))
    b = np.where(np.float32(0.4) > A, np.float32(5), A * K)
    rows = np.arange(H)
    assert_allclose(job.run({}).outputs["d"], K * b[(rows - 1).clip(0)] - K * b[(rows + 2).clip(0, H - 1)], atol=1e-6)
    assert said(job.plan) == ["if_large+columns: 2 launches are fused into one kernel, which recomputes neighbours"]


@pytest.mark.usefixtures("in_blocks")
def test_stencils_are_right_at_their_edges(tmp_path):
    np.save(tmp_path / "x.npy", A)
    text = (BENCHMARKS / "stencils.toml").read_text().replace("input = true", 'input = "x.npy"')
    job = job_of(tmp_path, text.replace('"stencils.cl"', json.dumps(str(BENCHMARKS / "stencils.cl"))))
    blurred = ndimage.correlate(A, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="nearest")
    assert_allclose(job.run({}).outputs["y"], ndimage.laplace(blurred, mode="nearest"), atol=1e-5)
    assert launches(job) == 1


@pytest.mark.usefixtures("in_blocks")
def test_a_stencil_may_be_a_loop(tmp_path):
    job = job_of(tmp_path, spec_of([line("shift", "a", "b"), plane("brightest", "b", "d")]))
    assert_array_equal(job.run({}).outputs["d"], ndimage.maximum_filter(A + K, 3, mode="nearest"))
    assert launches(job) == 1


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (line("gather", "b", "d"), 'gather may read an element of "src" that another work-item writes (kernels.cl:'),
        (line("scatter", "b", "d"), 'scatter may write an element of "dst" that another work-item uses'),
        (line("next", "b", "a"), 'next reads a neighbour in "src", which is made from data that is overwritten'),
        (line("grouped", "b", "d"), "grouped asks for its group, and the spec gives no local (kernels.cl:"),
        (
            line("respelt", "b", "d"),
            "respelt may have one product twice, with its indices written in two ways (kernels.cl:",
        ),
        (line("shift", "c", "d"), "they share no buffer"),
    ],
)
def test_plan_says_why_neighbours_stay_apart(tmp_path, second, reason):
    (text,) = said(plan_of(tmp_path, spec_of([line("scale", "a", "b"), second], a={"output": True})))
    assert text.startswith(f"scale and {second['kernel']}: not fused, since {reason}")


@pytest.mark.usefixtures("eager")
def test_ranges_may_start_at_different_ids(tmp_path):
    """PoCL 7 gave a wrong result when these were fused."""
    inner = plane("wrapped", "a", "d") | {"global": [W - 2, H - 3], "offset": [1, 2]}
    job = job_of(tmp_path, spec_of([inner, plane("product", "d", "b")], b={"output": True}))
    expected = np.zeros_like(A)
    expected[2:-1, 1:-1] = (np.roll(A, 1, 1) * K + np.roll(A, -1, 0))[2:-1, 1:-1]
    assert_allclose(job.run({}).outputs["b"], expected * expected * K, rtol=1e-5)


def test_a_long_spec_gets_few_reasons(tmp_path):
    reasons = said(plan_of(tmp_path, spec_of([line("scale", "d", "d")] * 60)))
    assert len(reasons) == 21
    assert reasons[-1] == "39 more pairs of neighbours are not fused"


@pytest.mark.parametrize(("switches", "count"), [((), 1), (("--no-fuse",), 8), (("--serial",), 8)])
def test_a_large_chain_is_fused_unless_that_is_switched_off(tmp_path, switches, count):
    n = 1 << 27
    tasks = [line("scale", *pair, n=n) for pair in ("ab", "bc", "cb", "bc", "cb", "bc", "cb", "bd")]
    text = spec_of(tasks, (n,)).replace("random = { seed = 1 }", "fill = 0")
    assert cli("plan", write_spec(tmp_path, text), *switches).stdout.count(" launch ") == count


@pytest.mark.usefixtures("eager")
def test_a_fused_kernel_in_a_loop_is_folded(tmp_path):
    body = [line("scale", "d", "b", 0.5, n=64), line("shift", "b", "d", "t % 3", n=64)]
    job = job_of(tmp_path, spec_of([{"for": "t in range(2000)", "body": body}]))
    expected = np.float32(0)
    for t in range(2000):
        expected = expected * np.float32(0.5) + np.float32(t % 3)
    assert_array_equal(job.run({}).outputs["d"].ravel()[:65], [expected] * 64 + [0])
    assert launches(job) == 1
    assert job.plan.folds


@pytest.mark.usefixtures("eager")
def test_a_kernel_that_does_not_build_falls_back(tmp_path, monkeypatch):
    own = grouping.Source
    monkeypatch.setattr(grouping, "Source", lambda text, **keys: replace(own(text, **keys), text="#error"))
    job = job_of(tmp_path, spec_of([line("scale", "a", "b"), line("shift", "b", "d")]))
    assert said(job.plan) == ["scale and shift: not fused, since their kernel does not build or fit on this device"]
    assert_array_equal(job.run({}).outputs["d"], A * K + K)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("k", ["1 / zero", "[1, 2][int(zero) + 2]"])
def test_an_error_in_an_argument_names_its_own_task(tmp_path, k):
    text = spec_of([{"let": {"zero": "a[0, 0]"}}, line("scale", "a", "b"), line("shift", "b", "d", k)])
    fused, apart = job_of(tmp_path, text), job_of(tmp_path, text, fuse=False)
    assert launches(fused) == 1
    assert outcome(fused) == outcome(apart)
    assert 'in task "shift"' in outcome(fused)


@pytest.mark.usefixtures("eager")
def test_fusing_hides_no_group_that_is_too_large(tmp_path):
    n = 1 << 16
    text = spec_of([line("scale", "a", "b", n=n, local=n), line("wave", "b", "d", n=n)], (n,))
    with pytest.raises(pipeline.PipelineError, match="too large"):
        job_of(tmp_path, text).run({})


def test_a_warm_start_imports_no_kernel_ir(tmp_path):
    body = [line("scale", "d", "b"), line("shift", "b", "d")]
    spec = write_spec(tmp_path, spec_of([{"for": "t in range(400)", "body": body}]))
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "run", spec, "--json", "--out-dir", tmp_path]
    _, warm = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert json.loads(warm.stdout)["launches"] == 400
    assert "pipeline.planner.fusion.grouping" in warm.stderr
    assert "pipeline.ir.kernel.nodes" not in warm.stderr
