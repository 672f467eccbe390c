"""Functions that use a library step."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import cli, run_spec, write_spec

import pipeline
from pipeline.frontend.resolve.building import resolve
from pipeline.frontend.resolve.request import Request
from pipeline.ir import operations as op

A = np.arange(24).reshape(4, 6) % 7


def test_a_step_reads_and_writes_the_statements_own_buffers(tmp_path):
    text = """
        buffers = { a = { dtype = "int64", shape = [4, 6] }, b = { output = true } }
        tasks = [{ compute = "a = 1; b = cumsum(a, axis=1)" }]
    """
    graph = resolve(write_spec(tmp_path, text), Request()).complete()
    assert [len(one.statements) for one in graph.operations if isinstance(one, op.Compute)] == [1]
    assert [name for name, buffer in graph.buffers.items() if buffer.role == "declared"] == ["a", "b"]


def test_the_plan_shows_the_statements_as_written(tmp_path):
    text = """
        buffers = { a = { dtype = "float32", shape = [4, 4], fill = 1 }, c = { output = true } }
        tasks = [{ compute = "b = sort(a); c = b @ a" }]
    """
    assert "compute b = sort(a); c = b @ a\n" in cli("plan", write_spec(tmp_path, text)).stdout


def test_in_place_twice_in_a_statement_and_on_a_moving_view(tmp_path):
    text = """
        buffers = { a = { input = true, output = true }, b = { like = "a", output = true } }
        [[tasks]]
        for = "t in range(4)"
        body = [{ when = "t != 2", compute = "b[t] = cumsum(cumsum(a[t, ::-1]) + t)" }]
        [[tasks]]
        compute = "a = cumsum(a, axis=0)"
    """
    got = run_spec(tmp_path, text, {"a": A})
    wanted = np.cumsum(np.cumsum(A[:, ::-1], 1) + np.arange(4)[:, None], 1)
    wanted[2] = 0
    assert_array_equal(got["b"], wanted)
    assert_array_equal(got["a"], np.cumsum(A, 0))


def test_check_needs_no_input_but_a_fixed_shape(tmp_path):
    buffers = 'buffers = { a = { input = true, dtype = "int32" }, b = { output = true } }\n'
    assert pipeline.check(write_spec(tmp_path, buffers + 'tasks = [{ compute = "b = cumsum(a) + 1" }]')) == []
    text = """
        buffers.a = { dtype = "int32", shape = 8, output = true }
        tasks = [{ for = "n in range(1, 8)", body = [{ compute = "a[:n] = cumsum(a[:n])" }] }]
    """
    assert [found.code for found in pipeline.check(write_spec(tmp_path, text))] == ["not-constant"]


def test_a_window_that_moves_has_a_known_shape():
    statement = "b[t] = median(a[t : t + 3], axis=0) + roll(a[t + 1 : t + 3] * a[:2], 1, 0)[0]"
    spec = {
        "params": {"n": 2},
        "buffers": {"a": {"values": A}, "b": {"like": "a", "dtype": "float64", "output": True}},
        "tasks": [{"for": "t in range(n)", "body": [{"compute": statement}]}],
    }
    with pipeline.load(spec) as rolling:
        wanted = [np.median(A[t : t + 3], axis=0) + A[t + 2] * A[1] for t in range(2)]
        assert_array_equal(rolling.run()["b"][:2], wanted)
    with pytest.raises(pipeline.PipelineError, match="has only 2 of its 3 elements"):
        pipeline.load(spec, params={"n": 3}).run()
