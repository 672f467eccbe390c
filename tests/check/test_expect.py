"""`pipeline test`, and the pytest plug-in."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from support import cli, write_spec

from pipeline.frontend.resolve import Request
from pipeline.testing.comparison import Tolerance, compare
from pipeline.testing.running import judge_spec

PASSES = "[buffers]\na = { values = [1, 2], output = 'a.npy', expect = { values = [1, 2] } }\n"
SUITE = {
    "fails.toml": "[buffers]\na = { values = [[1, 2], [3, 4]], expect = { values = [1, 9, 30, 4] } }",
    "far & <away>.toml": PASSES + "[devices.default]\nname = 'no such device'",
    "library.toml": "[buffers]\na = { input = true, output = true }",
    "silent.toml": "[buffers]\na = { values = [1], output = true }",
}


def judged(folder, text, files=None):
    return judge_spec(write_spec(folder, text, files), Request())


@pytest.mark.parametrize(
    ("equals", "values"),
    [
        ("a.T.reshape(2, -1).max(0) + max(a, 5)[0] + a.sum()[0]", [31, 30, 32]),
        ("concatenate([roll(a, 1, axis=1)[1], arange(2, dtype=a.dtype)], axis=None)", [6, 4, 5, 0, 1]),
        ("pad(a[0] * 100.0, (1, 0), mode='edge').astype(uint8)", [100, 100, 200, 255]),
    ],
)
def test_equals_has_the_functions_of_compute(tmp_path, equals, values):
    def outcome(held):
        buffers = f'a.values = [[1, 2, 3], [4, 5, 6]]\nb = {{ values = {held}, expect.equals = "{equals}" }}'
        return judged(tmp_path, f"[buffers]\n{buffers}").status

    assert (outcome(values), outcome(values[::-1])) == ("passed", "failed")


def test_a_suite(tmp_path):
    write_spec(tmp_path, PASSES, SUITE)
    result = cli("test", ".", "--junit", "reports/junit.xml", cwd=tmp_path)
    lines = result.stdout.splitlines()
    assert result.returncode == 1
    assert (
        lines[0]
        == 'failed    fails.toml: 2 of 4 elements of "a" differ; the worst is a[1, 0] = 3, where 30 is expected'
    )
    assert lines[-5].startswith("skipped   far & <away>.toml: no device matches [devices.default]")
    assert lines[-4:] == [
        'skipped   library.toml: the input "a" is not given',
        "unchecked silent.toml: it runs, but has no expect",
        "passed    spec.toml: 1 expectation met",
        "1 passed, 1 failed, 2 skipped, 1 unchecked",
    ]
    assert not (tmp_path / "a.npy").exists()
    suite = ElementTree.parse(tmp_path / "reports/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "1", "0", "3"]
    assert {case.get("name"): [child.tag for child in case] for case in suite} == {
        **{name: ["skipped"] for name in SUITE},
        "fails.toml": ["failure"],
        "spec.toml": [],
    }


def test_a_wrong_spec_gives_status_2_and_the_others_still_run(tmp_path):
    write_spec(tmp_path, PASSES, {"bad.toml": "[buffers]\na = { input = 'absent.npy' }"})
    result = cli("test", tmp_path)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (2, "1 passed, 1 invalid")


def test_a_failed_run_is_a_failure(tmp_path):
    verdict = judged(tmp_path, PASSES + "[[tasks]]\nfor = 't in range(2)'\nuntil = 'a[0] > 5'\nbody = []")
    assert verdict.status == "failed" and "not-converged" in verdict.details


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("actual", "expected", "tolerance", "count"),
    [
        (f32(1, 1), np.array([1.000009, 1.000011]), {}, 1),
        (f32(0, 0), np.array([9e-9, 2e-8]), {}, 1),
        (f32(0.1), np.array([0.1]), {"rtol": 0, "atol": 0}, 0),
        (f32(np.nan, np.nan, 1), f32(np.nan, 1, np.nan), {"atol": np.inf}, 2),
        (f32(np.inf, np.inf, 1), f32(np.inf, -np.inf, np.inf), {"rtol": 1}, 2),
        (f32(1, 1), f32(1 + 2**-22, 1 + 3 * 2**-23), {"ulp": 2}, 1),
        (f32(-0.0, -(2**-149), np.nan), f32(0, 2**-149, np.nan), {"ulp": 2}, 0),
        (np.array([1.0, -1.0]), np.array([1 + 2**-52, 1.0]), {"ulp": 0}, 2),
        (np.array([1e308]), np.array([-1e308]), {}, 1),
        (np.array([2**62, 10**6]), np.array([2**62 + 1, 10**6 + 1]), {}, 2),
        (np.array([2**64 - 1], np.uint64), np.array([-1]), {}, 1),
        (np.array([2**53 + 1]), np.array([2.0**53]), {}, 1),
        (np.array([1, 2], np.uint8), np.array([1.0, 2.5]), {}, 1),
        (np.array([0, 5], np.uint8), np.array([255, 6], np.uint8), {"atol": 1}, 1),
        (np.array([True, False]), np.array([1, 1]), {}, 1),
        (f32(), f32(), {}, 0),
    ],
)
def test_comparisons(actual, expected, tolerance, count):
    mismatch = compare(actual, expected, Tolerance(**tolerance))
    assert (mismatch.count if mismatch else 0) == count


def test_the_worst_element_of_a_large_buffer():
    actual = np.zeros((3, 1 << 20), np.float32)
    actual[0, 5], actual[2, 7], actual[2, 9] = 1, 3, 2
    mismatch = compare(actual, np.zeros_like(actual), Tolerance())
    assert (mismatch.count, mismatch.index, mismatch.actual, mismatch.expected) == (3, (2, 7), 3, 0)


@pytest.mark.parametrize(
    ("equals", "values"),
    [
        ("a[::-1] * gain + a.size", [13, 1, 7.5]),
        ("hypot(a, 0) + sum(a)", [8.5, 7.25, 11.25]),
        ("a if gain > 1 else 1 // 0", [2.25, -1, 5]),
        ("1 if a > 0 and a < 3 else 0", [1, 0, 0]),
        ("uint8(a * 60)", [135, 0, 255]),
        ("clip(a, 0, max(a) - 1)", [2.25, 0, 4]),
        ("max(a, [0, 0, 9])", [2.25, 0, 9]),
        ("a[order]", [5, 2.25, -1]),
        ("a.view('uint32') >> 31", [0, 1, 0]),
        ("round_up(order, 2)", [2, 0, 2]),
        ("gain", [2, 2, 2]),
    ],
)
def test_equals(tmp_path, equals, values):
    text = """
        params.gain = 2
        [buffers]
        a = {{ dtype = "float32", values = [2.25, -1, 5] }}
        order = {{ values = [2, 0, 1] }}
        b = {{ dtype = "float32", values = {}, expect = {{ equals = "{}" }} }}
    """
    assert judged(tmp_path, text.format(values, equals)).status == "passed"
    assert judged(tmp_path, text.format([*values[:2], 77], equals)).reason.startswith('1 of 3 elements of "b" differs')


@pytest.mark.parametrize(
    ("function", "status", "said"),
    [
        ("def f(a, gain, spare=1): return a * gain", "passed", "1 expectation met"),
        ("def f(**named): return named['a'] * named['gain']", "passed", "1 expectation met"),
        ("def f(b): b += 1; return b", "failed", "2 of 2 elements"),
        ("def f(a): return [2]", "failed", '"b" has shape [2], but the expected values have [1]'),
        ("def f(b): assert b[0] == 0, 'not zero'", "failed", "AssertionError: not zero"),
        ("def f(b): return True", "invalid", "f returns True"),
        ("def f(gian): pass", "invalid", 'did you mean "gain"?'),
        ("import no_such_module", "invalid", "python-import"),
    ],
)
def test_reference_functions(tmp_path, function, status, said):
    text = "params.gain = 2\n[buffers]\na.values = [1, 2]\nb = { values = [2, 4], expect.python = 'r.py:f' }"
    verdict = judged(tmp_path, text, {"r.py": function})
    assert verdict.status == status
    assert said in verdict.reason + verdict.details


def test_equals_formats_no_text(tmp_path):
    verdict = judged(tmp_path, "[buffers]\na = { values = [1], expect.equals = \"'%r' % a\" }")
    assert verdict.reason == "NumPy cannot work out equals: text cannot be combined with an array"


def test_each_item_of_a_batch_is_checked(tmp_path):
    text = """
        batch.gain = [1, 2, 3]
        [buffers]
        a = { dtype = "int32", shape = 1, fill = "gain", output = "{gain}.npy", expect.equals = "min(gain, 2)" }
    """
    verdict = judged(tmp_path, text)
    assert verdict.status == "failed"
    assert "3" in verdict.reason.partition(":")[0] and verdict.reason.endswith("a[0] = 3, where 2 is expected")
    assert not list(tmp_path.glob("*.npy"))


def test_only_the_rows_that_count_are_compared(tmp_path):
    text = "[buffers]\na = {{ values = [2, 2, 9], rows = 'a[0]', expect.values = {} }}"
    assert [judged(tmp_path, text.format(values)).status for values in ([2, 2], [2])] == ["passed", "failed"]


def test_reference_files(tmp_path):
    text = "[buffers]\na = {{ dtype = 'uint8', values = [[1, 2], [3, 4]], expect.file = '{}' }}"
    (tmp_path / "right.raw").write_bytes(bytes([1, 2, 3, 4]))
    files = {"right.csv": "1,2\n3,4", "wrong.csv": "1,2\n3,260"}
    statuses = [judged(tmp_path, text.format(name), files).status for name in (*files, "right.raw", "absent.csv")]
    assert statuses == ["passed", "failed", "passed", "invalid"]


def test_structs_are_compared_field_by_field(tmp_path):
    text = """
        kernels.k.source = "typedef struct { char tag; float3 at; } Body;"
        [buffers]
        a = { dtype = "Body", values = [{ tag = 1, at = [1, 2, 3] }] }
        b = { dtype = "Body", values = [{ tag = 1, at = [1, 2, 4] }], expect.equals = "a" }
    """
    assert judged(tmp_path, text).reason.endswith("the worst is b['at'][0, 2] = 4.0, where 3.0 is expected")


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "pipeline.pytest_plugin", "-q", "-rs", *arguments]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout


def test_the_pytest_plug_in_collects_specs_only_when_asked(tmp_path):
    light = "import sys\ndef test_light(): assert not {'numpy', 'pydantic', 'pyopencl'} & sys.modules.keys()"
    write_spec(tmp_path, PASSES, {**SUITE, "test_light.py": light, "pyproject.toml": "[project]"})
    assert run_pytest(tmp_path).splitlines()[-1].startswith("1 passed in")
    asked = run_pytest(tmp_path, "--pipeline", "--ignore=test_light.py")
    assert asked.splitlines()[-1].startswith("1 failed, 1 passed, 3 skipped in")
    assert "the worst is a[1, 0] = 3, where 30 is expected" in asked
    assert "unchecked: it runs, but has no expect" in asked


@pytest.mark.parametrize(("expected", "agrees"), [(70000.0, False), (np.inf, True)])
def test_an_overflow_is_not_the_nearest_value(expected, agrees):
    assert (compare(np.float16([np.inf]), np.float64([expected]), Tolerance()) is None) == agrees
