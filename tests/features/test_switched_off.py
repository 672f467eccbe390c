"""A task that never runs may hold what makes no sense, as long as nothing that runs needs it."""

import numpy as np
import pytest
from support import run_spec, write_spec

import pipeline

STACK = 'buffers.stack = { dtype = "float32", shape = [1, 4], fill = 1, output = true }\n'
SECOND = '{ compute = "second = stack[1]\\nstack[0] = second", when = "stack.shape[0] > 1" }'


@pytest.mark.parametrize(
    "task",
    [
        SECOND,
        '{ for = "t in range(0)", body = [{ compute = "part = stack[0, :t]" }] }',
        '{ for = "t in range(0)", body = [{ use = "std:gaussian", args = { src = "stack[0, :t]", dst = "new" } }] }',
    ],
)
def test_a_buffer_that_only_it_declares(tmp_path, task):
    results = run_spec(tmp_path, STACK + f'tasks = [{task}, {{ compute = "stack = stack + 1" }}]')
    np.testing.assert_array_equal(results["stack"], [[2] * 4])


def test_the_other_branch_declares_the_same_name(tmp_path):
    other = '{ compute = "second = stack[0] * 5", when = "stack.shape[0] == 1" }'
    results = run_spec(tmp_path, STACK + f'tasks = [{SECOND}, {other}, {{ compute = "stack[0] = second" }}]')
    np.testing.assert_array_equal(results["stack"], [[5] * 4])


@pytest.mark.parametrize(
    "task",
    [
        '{ compute = "stack[0] = second" }',
        '{ swap = ["stack", "second"] }',
        '{ let = { x = "second[0]" } }',
        '{ compute = "stack = 7", when = "second.size > 0" }',
    ],
)
def test_a_task_that_runs_needs_its_buffer(tmp_path, task):
    (error,) = pipeline.check(write_spec(tmp_path, STACK + f"tasks = [{SECOND}, {task}]"))
    assert (error.code, "switched off" in error.message) == ("buffer-undeclared", True)


def test_it_does_not_excuse_a_used_specs_buffer(tmp_path):
    used = 'buffers.a = { dtype = "int32", shape = -1 }\ntasks = [{ compute = "a = 1", when = false }]'
    (error,) = pipeline.check(write_spec(tmp_path, 'tasks = [{ use = "used.toml" }]', {"used.toml": used}))
    assert "a size in shape" in error.message


def test_an_output_with_no_dtype_that_only_it_names(tmp_path):
    text = """
        kernels.k.source = "kernel void add(global long *total, int t) { total[0] += t; }"
        buffers.total = { shape = 1, output = true }
        tasks = [{ for = "t in range(0)", body = [{ kernel = "add", global = 1 }] }]
    """
    (error,) = pipeline.check(write_spec(tmp_path, text))
    assert error.code == "buffer-undeclared"
    assert '"total" has no dtype' in error.notes[0].message
