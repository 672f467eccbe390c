"""What ports of other programs need: wrapped sources, windows, and messages that do not mislead."""

import numpy as np
import pytest
from support import cli, run_spec, write_spec

import pipeline
from pipeline.diagnostics import closest

ONE = """
    [kernels.own]
    file = "one.cl"
    [buffers]
    x = { dtype = "float32", shape = 3, output = true }
    [[tasks]]
    kernel = "one"
    global = 3
"""
WRAPPED = """// A C++ file includes this.
R"CL(#define ONE 1 /* )" */
)CL"
R"(kernel void one(global float *x) { x[get_global_id(0)] = VALUE; })";
"""


def test_a_raw_string_is_read_with_its_lines_and_columns(tmp_path):
    assert run_spec(tmp_path, ONE, files={"one.cl": WRAPPED.replace("VALUE", "ONE")})["x"].tolist() == [1, 1, 1]
    (error,) = pipeline.check(write_spec(tmp_path, ONE, {"one.cl": WRAPPED}))
    assert (error.line, error.column) == (4, WRAPPED.splitlines()[3].index("VALUE") + 1)


def test_a_reference_function_takes_a_buffer_that_a_statement_declares(tmp_path):
    text = """
        [buffers]
        a = { values = [1, 2] }
        c = { expect = { python = "own.py:reference" } }
        [[tasks]]
        compute = "b = a + 1; c = b * FACTOR"
    """
    for factor, status in (("2", 0), ("3", 1)):
        spec = write_spec(tmp_path, text.replace("FACTOR", factor), {"own.py": "def reference(b):\n    return b * 2"})
        assert cli("test", spec).returncode == status


WINDOWS = """
    [buffers]
    a = { dtype = "int32", shape = 12, fill = "i * 7 % 11" }
    at = { dtype = "int32", values = [0, 2, 4, 9] }
    sorted = { dtype = "int32", shape = 16, output = true }
    [[tasks]]
    for = "t in range(PASSES)"
    body = [{ use = "std:sort", args = { src = "a[WINDOW]", dst = "sorted[4 * t:4 * t + 4]" } }]
"""


@pytest.mark.parametrize("window", ["t:t+4", "4*t:(t+1)*4", "t+8:t:-2", "-t-5:-t-1", "at[t]:at[t]+4"])
def test_use_takes_a_moving_window(tmp_path, window):
    found = run_spec(tmp_path, WINDOWS.replace("PASSES", "3").replace("WINDOW", window))["sorted"]
    names = {"a": np.arange(12) * 7 % 11, "at": [0, 2, 4]}
    np.testing.assert_array_equal(
        found.reshape(4, 4)[:3], [np.sort(eval(f"a[{window}]", names | {"t": t})) for t in range(3)]
    )


def test_a_window_that_leaves_its_buffer_is_refused(tmp_path):
    text = WINDOWS.replace("PASSES", "4")
    (error,) = pipeline.check(write_spec(tmp_path, text.replace("WINDOW", "3*t:3*t+4")))
    assert "only 3 of its 4" in error.message and "t = 3" in error.message
    with pytest.raises(pipeline.RunError, match="only 3 of its 4"):
        run_spec(tmp_path, text.replace("WINDOW", "at[t]:at[t]+4"))


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *[
            ("widht", "width"),
            ("Sigma", "sigma"),
            ("dts", "dst"),
            ("itertaion", "iterations"),
            ("global_size", "global"),
        ],
        *[("depth", None), ("size", None), ("ny", None), ("options", None), ("local", None), ("dust_map", None)],
    ],
)
def test_only_a_close_name_is_suggested(word, meant):
    assert closest(word, ["width", "sigma", "dst", "iterations", "global", "nx"]) == ([meant] if meant else [])


def test_an_empty_list_is_not_spelt_out(tmp_path):
    (error,) = pipeline.check(write_spec(tmp_path, "[buffers]\na = { values = [1], output = true }"), params={"n": 1})
    assert error.help == "it has no params"
