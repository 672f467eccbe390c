"""Mistakes that only a pass, or an item, in the middle makes."""

import pytest
from support import write_spec

import pipeline

SPEC = """
    kernels.k.source = "kernel void clear(global float *a) {{ a[get_global_id(0)] = 0; }}"
    buffers.a = {{ dtype = "float32", shape = [8], output = true }}
    [[tasks]]
    for = "t in {values}"
    {until}
    body = [{{ kernel = "clear", global = "{size}", when = "{when}" }}]
"""


def errors(spec):
    return [(found.code, found.message) for found in pipeline.check(spec) if found.severity == "error"]


@pytest.mark.parametrize(
    ("values", "size", "when", "culprit"),
    [
        ("range(12)", "t", "t == 9", 9),
        ("[1, 9, 2]", "t", "True", 9),
        ("range(1000)", "t - 989", "990 < t < 999", 998),
        ("range(1000)", "10 - t", "0 < t < 5", 1),
        (str([1] * 20 + [9] + [2] * 20), "t", "True", 9),
        ("range(12)", "t", "t < 9", None),
        ("range(10**15)", "t % 8", "True", None),
    ],
)
def test_an_overrun_between_the_first_pass_and_the_last(tmp_path, values, size, when, culprit):
    found = errors(write_spec(tmp_path, SPEC.format(values=values, size=size, when=when, until="")))
    expected = f'clear writes a[8], but "a" has 8 elements (when t = {culprit})'
    assert found == ([("out-of-bounds", expected)] if culprit else [])


def test_a_pass_that_may_never_come_is_no_mistake(tmp_path):
    text = SPEC.format(values="[1, 9, 2]", size="t", when="True", until='until = "a[0] == 0"')
    assert errors(write_spec(tmp_path, text)) == []


def test_a_bad_value_in_the_middle_of_a_sweep(tmp_path):
    text = """
        kernels.k.source = "kernel void put(global uchar *a, uchar level) { a[0] = level; }"
        batch = { other = [1, 2], level = [1, 300, 2] }
        buffers.a = { dtype = "uint8", shape = [1], output = "{other}_{level}.npy" }
        tasks = [{ kernel = "put", global = 1 }]
    """
    ((_, message),) = errors(write_spec(tmp_path, text))
    assert "level = 300" in message


@pytest.mark.parametrize("version", ["true", "1.0", '"1"', "2"])
def test_only_the_number_one_is_version_one(tmp_path, version):
    assert [code for code, _ in errors(write_spec(tmp_path, f"version = {version}"))] == ["version"]
