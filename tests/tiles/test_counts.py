"""Histograms, thresholds and percentiles on tiles, against NumPy and scikit-image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.filters import threshold_otsu

import pipeline

RANDOM = np.random.default_rng(0)
VOLUME = (RANDOM.normal(size=(23, 31, 37)) + 5 * (RANDOM.random((23, 31, 37)) < 0.3)).astype("float32")


@pytest.mark.usefixtures("cubic_tiles")
def test_histograms_and_thresholds_add_up_the_counts_of_the_cores_alone(tiled):
    text = """
    buffers = { a.input = true, counts.output = true, edges.output = true, some.output = true, level.output = true }
    tasks = [
      { use = "std:maximum", args = { src = "a", dst = "b" } },
      { use = "std:histogram", args = { src = "b", dst = "counts", edges = "edges", bins = 50 } },
      { use = "std:histogram", args = { src = "a", dst = "some", range = [-1, 2] } },
      { use = "std:otsu", args = { src = "a", dst = "level" } },
    ]
    """
    result = tiled(text, {"a": VOLUME}, "200KiB")
    counts, edges = np.histogram(ndimage.maximum_filter(VOLUME, 3), 50)
    np.testing.assert_array_equal(result["counts"], counts, strict=True)
    np.testing.assert_array_equal(result["edges"], edges, strict=True)
    np.testing.assert_array_equal(result["some"], np.histogram(VOLUME, range=(-1, 2))[0])
    assert result["level"] == threshold_otsu(VOLUME)


def test_otsu_fails_on_nan_in_any_tile():
    spoilt = VOLUME.copy()
    spoilt[-1, -1, -1] = np.nan
    with pipeline.load("std:otsu", memory_limit="100KiB") as otsu:
        assert otsu.run({"src": np.full_like(VOLUME, 3)})["dst"] == 3
        with pytest.raises(pipeline.PipelineError, match=r"otsu\.toml: src holds NaN"):
            otsu.run({"src": spoilt})


def test_otsu_counts_each_level_of_integers_and_refuses_to_sort_them():
    levels = np.tile((VOLUME * 900).astype("int32"), (5, 5, 7))
    with pipeline.load("std:otsu", memory_limit="16MiB") as otsu:
        assert " tiles of " in repr(otsu.plan({"src": levels}))
        assert otsu.run({"src": levels})["dst"] == threshold_otsu(levels)
        with pytest.raises(pipeline.PipelineError, match=r"too large to sort.*convert it to float32"):
            otsu.run({"src": levels * 1000})


def computed(statements, inputs):
    outputs = [statement.split()[0] for statement in statements]
    buffers = [f"{name}.input = true" for name in inputs] + [f"{name}.output = true" for name in outputs]
    return f'buffers = {{ {", ".join(buffers)} }}\ntasks = [{{ compute = "{"; ".join(statements)}" }}]'


def test_bincount_leaves_out_what_fills_up_the_last_tiles(tiled):
    inputs = {"a": np.abs(VOLUME).astype("uint8"), "w": np.round(VOLUME * 8)}
    statements = ["n = bincount(ravel(a), length=6)", "sums = bincount(ravel(a), ravel(w), minlength=12)"]
    result = tiled(computed(statements, inputs), inputs, "40KiB")
    a, w = inputs["a"].ravel(), inputs["w"].ravel()
    np.testing.assert_array_equal(result["n"], np.bincount(a)[:6], strict=True)
    np.testing.assert_array_equal(result["sums"], np.bincount(a, w, 12), strict=True)


def test_percentiles_are_found_a_byte_at_each_visit(tiled):
    inputs = {"a": VOLUME, "b": np.tile((VOLUME * 100).astype("int16"), (3, 1, 1, 1)).cumsum(0, "int16")}
    statements = ["middle = median(a)", "ends = percentile(b, [0, 1, 30, 99.5, 100], axis=(1, 2, 3))"]
    result = tiled(computed(statements, inputs), inputs, "150KiB")
    assert result["middle"] == np.median(VOLUME)
    expected = np.percentile(inputs["b"], [0, 1, 30, 99.5, 100], axis=(1, 2, 3))
    np.testing.assert_allclose(result["ends"], expected, rtol=1e-14)
