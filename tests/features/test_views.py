"""Views as kernel arguments."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import cli, run_spec, write_spec

import pipeline
from pipeline.engine.job import resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir import operations as op
from pipeline.ir.plan import all_steps
from pipeline.planner import Options, make_plan
from pipeline.runtime.machine import OpenCLMachine

HEAD = '''
kernels.views.source = """
kernel void add(global const int *x, global int *y) { y[get_global_id(0)] += x[get_global_id(0)]; }
kernel void negate(global uint *bits) { bits[get_global_id(0)] ^= 0x80000000; }
kernel void look_up(constant int *table, global int *y) { y[get_global_id(0)] = table[get_global_id(0) % 4]; }
"""
buffers.a = { dtype = "int32", shape = 2048, fill = "i * i", output = true }
'''
SQUARES = np.arange(2048) ** 2


def adding(source, target, count=64):
    return f'[[tasks]]\nkernel = "add"\nargs = ["{source}", "{target}"]\nglobal = {count}\n'


def plan_of(spec):
    return make_plan(resolve_on(OpenCLMachine(), spec, Request()).complete(), Options())


@pytest.mark.parametrize(("source", "target", "copies"), [(0, 1024, 0), (1024, 0, 0), (3, 1024, 1), (3, 77, 3)])
def test_only_unaligned_views_are_copied(tmp_path, source, target, copies):
    text = HEAD + adding(f"a[{source}:{source + 64}]", f"a[{target}:{target + 64}]")
    expected = SQUARES.copy()
    expected[target : target + 64] += SQUARES[source : source + 64]
    assert_array_equal(run_spec(tmp_path, text)["a"], expected)
    steps = all_steps(plan_of(tmp_path / "spec.toml").steps)
    assert sum(isinstance(step.operation, op.Copy) for step in steps) == copies


def test_plan_shows_the_copy(tmp_path):
    assert "through a copy" in cli("plan", write_spec(tmp_path, HEAD + adding("a[3:67]", "a[1024:]"))).stdout


@pytest.mark.parametrize("width", [1024, 7])
def test_rows_follow_a_loop_index(tmp_path, width):
    text = f"""
    buffers.m = {{ dtype = "int32", shape = [300, {width}], fill = "i + j", output = true }}
    [[tasks]]
    for = "y in range(1, 300)"
    body = [{{ kernel = "add", args = ["m[y - 1]", "m[y]"], global = {width} }}]
    """
    assert_array_equal(run_spec(tmp_path, HEAD + text)["m"], np.indices((300, width)).sum(axis=0).cumsum(axis=0))


def test_a_view_placed_by_the_device(tmp_path):
    text = HEAD + '[[tasks]]\nlet = { at = "a[10]" }\n' + adding("a[:64]", "a[at:at + 64]")
    expected = SQUARES.copy()
    expected[100:164] += SQUARES[:64]
    assert_array_equal(run_spec(tmp_path, text)["a"], expected)


def test_views_follow_a_swap(tmp_path):
    text = """
    buffers.b = { like = "a", fill = 1, output = true }
    [[tasks]]
    for = "t in range(3)"
    body = [{ kernel = "add", args = ["a[1024:]", "b[1024:]"], global = 1024 }, { swap = ["a", "b"] }]
    """
    a, b = SQUARES.copy(), np.ones(2048, int)
    for _ in range(3):
        b[1024:] += a[1024:]
        a, b = b, a
    found = run_spec(tmp_path, HEAD + text)
    assert_array_equal([found["a"], found["b"]], [a, b])


def test_another_type_and_constant_memory(tmp_path):
    text = """
    buffers.f = { dtype = "float32", values = [1.5, -2, 3, 4], output = true }
    buffers.y = { dtype = "int32", shape = 8, output = true }
    tasks = [
      { kernel = "negate", args = ["f[1:3].view('uint32')"], global = 2 },
      { kernel = "look_up", args = ["a[1024:1028]", "y"], global = 8 },
    ]
    """
    found = run_spec(tmp_path, HEAD + text)
    assert found["f"].tolist() == [1.5, 2, -3, 4]
    assert_array_equal(found["y"], np.tile(SQUARES[1024:1028], 2))


@pytest.mark.parametrize(("second", "ordered"), [("a[1024:]", False), ("a[1023:2047]", True)])
def test_hazards_go_by_byte_range(tmp_path, second, ordered):
    text = HEAD + 'buffers.x = { like = "a", fill = 1 }\n' + adding("x", "a[:1024]", 1024) + adding("x", second, 1024)
    steps = list(all_steps(plan_of(write_spec(tmp_path, text)).steps))
    first, last = [step for step in steps if isinstance(step.operation, op.Launch) and not step.operation.statements]
    earlier, waiting = set(), list(last.waits)
    while waiting:
        earlier.add(number := waiting.pop())
        waiting += steps[number].waits
    assert (first.number in earlier) == ordered


@pytest.mark.parametrize(("view", "code"), [("a[::2]", "argument-view"), ("a.view('float32')", "argument-type")])
def test_check_refuses_a_view_that_cannot_be_the_pointer(tmp_path, view, code):
    assert [found.code for found in pipeline.check(write_spec(tmp_path, HEAD + adding(view, "a")))] == [code]
