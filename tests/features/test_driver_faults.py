"""Right kernels that some runtime gets wrong by itself. Each must give the right result on every device."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import SPECS, choice_of, run_spec, working_devices, write_spec

import pipeline
from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import read_program
from pipeline.frontend.opencl_c.modules import lower_program
from pipeline.ir.graph import Program
from pipeline.ir.kernel.analysis.negations import negations_before_barriers
from pipeline.ir.kernels import Source
from pipeline.runtime.device.workarounds import preamble_and_options


@pytest.fixture(scope="module")
def choices():
    return [choice_of(device) for device in working_devices() if not device.is_simulator]


BREAK_BETWEEN_BARRIERS = '''
kernels.k.source = """
kernel void last_pass(global int *y, int passes) {
  local int marks[16];
  int own = get_local_id(0);
  bool took_part;
  for (int pass = 0; pass < passes; pass++) {
    took_part = false;
    if (own > pass) { took_part = true; marks[own] = 10 * pass + own; }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (pass == passes - 1) break;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (took_part) y[own] = marks[own];
}
"""
buffers.y = { dtype = "int32", shape = 16, fill = -1, output = true }
tasks = [{ kernel = "last_pass", args = { passes = 3 }, global = 16, local = 16 }]
'''


def test_a_loop_with_barriers_and_a_break(tmp_path, choices):
    own = np.arange(16)
    for choice in choices:
        assert_array_equal(
            run_spec(tmp_path, BREAK_BETWEEN_BARRIERS, device=choice)["y"], np.where(own > 2, 20 + own, -1)
        )


BRANCHES_AROUND_LOOPS = '''
kernels.k.source = """
kernel void narrow(global uint *y, global const uint *x, int n, int m) {
  int i = get_global_id(0);
  if (n & 1) {
    if (x[n] > 3) { y[i] += 7; return; }
    for (int k = 0; k < m; k++) y[i] = y[i] * 3 + x[k];
  }
  y[i] += 1;
}
"""
buffers.x = { dtype = "uint32", shape = 8, fill = "i" }
buffers.y = { dtype = "uint32", shape = 8, fill = 1, output = true }
tasks = [
  { kernel = "narrow", args = { n = 3, m = 2 }, global = 4, local = 1 },
  { kernel = "narrow", args = { n = 5, m = 2 }, global = 4, local = 1 },
  { kernel = "narrow", args = { n = 2, m = 2 }, global = 4, local = 1 },
]
'''
AFTER_THE_BRANCHES = [(1 * 3 + 0) * 3 + 1 + 1 + 7 + 1] * 4 + [1] * 4


def test_branches_around_a_loop_with_no_barrier(tmp_path, choices):
    for choice in choices:
        assert run_spec(tmp_path, BRANCHES_AROUND_LOOPS, device=choice)["y"].tolist() == AFTER_THE_BRANCHES


def test_what_pocl_miscompiled_earlier_is_not_taken_from_its_cache(tmp_path, find_device, monkeypatch):
    pocl = choice_of(find_device("is PoCL 7", lambda device: device.pocl_release >= 7))
    spec = BRANCHES_AROUND_LOOPS.replace("narrow", "cached")
    monkeypatch.setenv("POCL_FORCE_PARALLEL_OUTER_LOOP", "1")
    run_spec(tmp_path, spec, device=pocl)
    monkeypatch.delenv("POCL_FORCE_PARALLEL_OUTER_LOOP")
    assert run_spec(tmp_path, spec, device=pocl)["y"].tolist() == AFTER_THE_BRANCHES


CLAMPED = '''
kernels.k.source = """
kernel void mark(global int *d, int w, int h) {{
  int x = get_global_id(0), y = get_global_id(1);
  d[{index}] = 1;
}}
"""
buffers.d = {{ dtype = "int32", shape = [3, 6], fill = 7, output = true }}
tasks = [{{ kernel = "mark", args = {{ w = 6, h = 3 }}, global = {sizes}, offset = {offset} }}]
'''


@pytest.mark.parametrize("index", ["min(y, h - 1) * w + min(x, w - 1)", "(y < h ? y : h - 1) * w + clamp(x, 0, w - 1)"])
@pytest.mark.parametrize(("sizes", "offset"), [([5, 1], [0, 3]), ([1, 2], [9, 0]), ([1, 1], [6, 8])])
def test_a_clamped_id_with_an_offset_past_its_bound(tmp_path, choices, index, sizes, offset):
    expected = np.full((3, 6), 7)
    x, y = (np.arange(size) + first for size, first in zip(sizes, offset, strict=True))
    expected[np.ix_(y.clip(0, 2), x.clip(0, 5))] = 1
    for choice in choices:
        found = run_spec(tmp_path, CLAMPED.format(index=index, sizes=sizes, offset=offset), device=choice)
        assert_array_equal(found["d"], expected)


KEPT_ACROSS_BARRIERS = '''
kernels.k.options = {options}
kernels.k.source = """
kernel void project(global const float *x, global float *y, int n) {{
  local float shared[16];
  int own = get_local_id(0);
  float mine = x[get_global_id(0)], sum = 0;
  for (int k = 0; k < n; k++) {{
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[own] = x[own] + k;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum += {term};
  }}
  y[get_global_id(0)] = sum;
}}
"""
buffers.x = {{ dtype = "float32", input = true }}
buffers.y = {{ like = "x", output = true }}
tasks = [{{ kernel = "project", args = {{ n = 5 }}, global = 32, local = 16 }}]
'''


@pytest.mark.filterwarnings("ignore:.*slow-build")
@pytest.mark.parametrize("options", [[], ["-cl-fast-relaxed-math"]])
@pytest.mark.parametrize("term", ["shared[0] - mine * shared[1]", "fma(-mine, shared[1], shared[0])"])
def test_a_negated_value_that_is_kept_across_barriers(tmp_path, choices, term, options):
    x = np.arange(32, dtype=np.float32)
    expected = sum((x[0] + k) - x * (x[1] + k) for k in range(5))
    for choice in choices:
        found = run_spec(tmp_path, KEPT_ACROSS_BARRIERS.format(term=term, options=options), {"x": x}, device=choice)
        assert_allclose(found["y"], expected, rtol=1e-6)


def test_a_slow_build_is_announced_and_its_remedy_ends_it(tmp_path, find_device, recwarn):
    intel = find_device("is Intel's CPU runtime", lambda device: device.is_intel_cpu)
    x = np.arange(32, dtype=np.float32)
    slow = KEPT_ACROSS_BARRIERS.format(term="fma(-mine, shared[1], shared[0])", options=[])
    with pytest.warns(UserWarning, match=r"(?s)unoptimised.*spec.toml:11.*0 - x"):
        first = run_spec(tmp_path, slow, {"x": x}, device=intel.address)
    assert_array_equal(
        run_spec(tmp_path, slow.replace("-mine", "0 - mine"), {"x": x}, device=intel.address)["y"], first["y"]
    )
    assert not recwarn
    assert pipeline.check(write_spec(tmp_path, slow)) == []


@pytest.mark.parametrize(
    ("body", "subtracts", "written"),
    [
        ("float v = -y[0]; barrier(1); y[1] = v;", True, True),
        ("float v = y[0] * -1; barrier(1); y[1] = v;", True, True),
        ("float v = negated(y[0]); wait(); y[1] = v;", True, True),
        ("for (int k = 0; k < 9; k++) { barrier(1); y[k] = -y[0]; }", True, True),
        ("again: barrier(1); y[1] = -y[0]; if (y[2]) goto again;", True, True),
        ("const float signs[2] = {1, 2 > 1 ? -1 : 1}; float v = y[0] * signs[1]; barrier(1); y[1] = v;", True, True),
        ("float4 v = y[0]; v *= -1; barrier(1); y[1] = v.x;", True, True),
        ("float v = -y[__OPENCL_VERSION__]; barrier(1); y[1] = v;", True, True),
        ("float v = -y[0]; barrier(1); y[1] = only_the_vendor_has_this(v);", True, True),
        ("struct { float a; } s = {.a = -y[0]}; barrier(1); y[1] = s.a;", True, True),
        ("barrier(1); struct { float a; } s = {.a = -y[0]}; y[__OPENCL_VERSION__] = s.a;", False, False),
        ("const float c = 1 << 3; float v = y[0] * -c; barrier(1); y[1] = v;", False, False),
        ("float v = 1 - y[0]; barrier(1); y[1] = v;", True, False),
        ("barrier(1); y[1] = -y[0];", False, False),
        ("int v = -(int)y[0]; float c = -2.0f; barrier(1); y[1] = v * c;", False, False),
    ],
)
def test_which_negations_a_barrier_may_follow(body, subtracts, written):
    helpers = "float negated(float v) { return -v; } void wait(void) { barrier(1); }"
    found = read_program(Source(f"{helpers} kernel void k(global float *y) {{ {body} }}"), frozenset()).negations
    assert (found.subtracts, found.written is not None) == (subtracts, written)


def test_a_generated_program_is_judged_by_its_kernel_ir(find_device):
    intel = find_device("is Intel's CPU runtime", lambda device: device.is_intel_cpu)
    source = Source("kernel void k(global float *y) { float v = -y[0]; barrier(1); y[1] = v; }")
    plain = Program("p", Location("p"), source, generated=True)
    judged = replace(plain, negations=negations_before_barriers(lower_program(source)))
    assert [preamble_and_options(each, intel, source.text)[1] for each in (plain, judged)] == [[], ["-cl-opt-disable"]]


def test_no_kernel_of_the_project_needs_a_slow_build(find_device):
    from pipeline.frontend.resolve import Request, resolve
    from pipeline.runtime.machine import OpenCLMachine

    intel = find_device("is Intel's CPU runtime", lambda device: device.is_intel_cpu)
    for spec in SPECS.glob("*.toml"):
        outcome = resolve(spec, Request(machine=OpenCLMachine([intel.address])))
        assert outcome.warnings == []
