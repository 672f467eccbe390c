"""The `halo` key of kernels and `python` tasks."""

import json

import numpy as np
import pytest
from scipy import ndimage

import pipeline
from tests.tiles.test_kernels import EACH, PICTURE, sobel, spec

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.SpecWarning")

LINE = PICTURE.reshape(-1, 1)
FUNCTIONS = """
from scipy import ndimage

def widen(src, dst, size):
    dst[...] = ndimage.maximum_filter(src, size, mode="mirror")
"""


def drift(kernel="drift"):
    return spec(f'{{ kernel = "{kernel}", {EACH}, halo = {{ src = 2 }} }}', LINE, more="flow.input = true")


def widen(folder, keys):
    (folder / "steps.py").write_text(FUNCTIONS)
    function = json.dumps(f"{folder / 'steps.py'}:widen")
    call = f'{{ python = {function}, args = {{ src = "edges", dst = "dst", size = 5 }}, writes = ["dst"] {keys} }}'
    return spec(f'{{ kernel = "sobel", {EACH}, args = {{ dst = "edges" }} }}, {call}', more='edges.like = "src"')


@pytest.mark.parametrize(("kernel", "mode"), [("drift", "clip"), ("drift_round", "wrap")])
def test_a_stated_halo_serves_an_index_that_data_steers(tiled, kernel, mode):
    flow = LINE[::-1] % 5 - 2
    flow[0], flow[-1] = -2, 2
    result = tiled(drift(kernel), {"src": LINE, "flow": flow}, "30KiB")
    np.testing.assert_array_equal(result["dst"], LINE.take(np.arange(len(LINE)) + flow[:, 0], 0, mode=mode))


def test_a_read_beyond_a_stated_halo_ends_the_run(tiled):
    with pytest.raises(pipeline.RunError, match=r'false-halo.*drift reads "src" further away than its halo states'):
        tiled(drift(), {"src": LINE, "flow": np.full_like(LINE, 3)}, "30KiB")


def test_a_python_function_is_given_windows(tiled, tmp_path):
    result = tiled(widen(tmp_path, ", halo = { src = 2 }"), {"src": PICTURE}, "60KiB")
    np.testing.assert_array_equal(result["dst"], ndimage.maximum_filter(sobel(PICTURE), 5, mode="mirror"))
    assert result.sweeps == 1 and "a halo of 3 before and 3 after" in result.plan


def test_a_python_function_with_no_halo_is_refused(tiled, tmp_path):
    with pytest.raises(pipeline.SpecError, match=r"(?s)what a Python function reads is not known.*halo = \{ src = N"):
        tiled(widen(tmp_path, ""), {"src": PICTURE}, "60KiB")


@pytest.mark.parametrize(
    ("halo", "code", "words"),
    [
        ("{ src = 0 }", "false-halo", 'sobel reads "src" 1 element from its own along axis 0, but the halo is 0'),
        ("{ src = [1, 0] }", "false-halo", "along axis 1"),
        ("{ scr = 1 }", "unknown-buffer", '"scr" is not one of the task\'s buffers'),
        ("{ src = -1 }", "value-range", "a halo"),
        ("{ src = 1.5 }", "not-integer", "a halo"),
        ("{ src = [1] }", "values-shape", '"src" is 2-D'),
        ("2", "wrong-type", "halo"),
    ],
)
def test_a_wrong_halo_is_an_error_with_no_run(halo, code, words):
    text = spec(f'{{ kernel = "sobel", {EACH}, halo = {halo} }}')
    with pytest.raises(pipeline.SpecError) as error, pipeline.loads(text) as loaded:
        loaded.plan({"src": PICTURE})
    assert [each.code for each in error.value.diagnostics if each.severity == "error"] == [code]
    assert words in str(error.value)
