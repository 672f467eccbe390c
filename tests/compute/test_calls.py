"""Methods, keyword arguments, and calls that are wrong."""

import numpy as np
import pytest
from compute.reference import results
from support import write_spec

import pipeline


def errors_of(folder, statement):
    spec = "buffers.a = { dtype = 'int32', shape = [2, 3], fill = 'i + j' }\n"
    spec += f"tasks = [{{ compute = '''{statement} ''' }}]"
    return [found for found in pipeline.check(write_spec(folder, spec)) if found.severity == "error"]


def test_a_method_is_its_function(tmp_path):
    a = np.float32([[1.26, -2, 3], [4, 5, -6]])
    total, named, clipped, positive = results(
        tmp_path, ["(a * 2).max()", "min(a=a)", "a.clip(0, 4)", "max(a, 0)"], {"a": a}
    )
    assert (total.tolist(), named.tolist()) == ([10], [-6])
    np.testing.assert_array_equal(clipped, a.clip(0, 4))
    np.testing.assert_array_equal(positive, np.maximum(a, 0))


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        ("sum(a, axes=0)", "argument-count", "unexpected keyword argument 'axes'"),
        ("a.sum(a=a)", "argument-count", "multiple values"),
        ("sqrt(x=a)", "expression-syntax", "no argument by name"),
        ("sum(a, axis=0, axis=1)", "expression-syntax", "twice"),
        ("a.sqrt()", "unknown-attribute", "sqrt(...)"),
        ("a.size.sum()", "unknown-attribute", "only an array"),
        ("max(a, float32)", "unknown-name", "float32"),
    ],
)
def test_a_wrong_call_is_explained(tmp_path, value, code, words):
    (found,) = errors_of(tmp_path, f"b = {value}")
    assert found.code == code
    assert words in f"{found.message} {found.help}"


def test_nested_lists_are_indexed_and_reduced_as_arrays(tmp_path):
    rows = [[1, 9, 0], [3, 4, 2]]
    texts = ["m[:, 0]", "m[::-1, 1:]", "m[1, 1:]", "m[:1, 2]", "max(m)", "sum(m)", "all(m)"]
    found = results(tmp_path, [text.replace("(m)", f"({rows})").replace("m[", f"{rows}[") for text in texts], {})
    for text, value in zip(texts, found, strict=True):
        wanted = eval(text, {"max": np.max, "sum": np.sum, "all": np.all, "m": np.array(rows)})
        assert value.tolist() == np.atleast_1d(wanted).tolist(), text


def test_what_the_host_cannot_work_out_is_an_error(tmp_path):
    assert "linspace" in errors_of(tmp_path, "b = a[linspace(0, float32, 2)]")[0].message
    body = [{"compute": "z = complex64([[1, 2], [3, 4]][t])"}]
    assert "list" in pipeline.check({"tasks": [{"for": "t in range(2)", "body": body}]})[0].message


def test_rows_of_halves_need_no_alignment(tmp_path):
    h = np.arange(390, dtype=np.float16).reshape(3, 130)
    whole, halves, greatest = results(tmp_path, ["int32(h[:, 1:71]) % 11", "h[:, 1:] + 1", "h[:, 1:].max(0)"], {"h": h})
    np.testing.assert_array_equal(whole, h[:, 1:71].astype(np.int32) % 11)
    np.testing.assert_array_equal(halves, h[:, 1:] + 1)
    np.testing.assert_array_equal(greatest, h[-1, 1:])
