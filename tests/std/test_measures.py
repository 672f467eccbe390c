"""std:regionprops and filter_labels against scikit-image and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import regionprops_table
from std.samples import assert_each_matches, awkward_shape, noise, patches
from support import cli_in_process, write_spec

import pipeline

INTENSITIES = ["intensity_mean", "intensity_min", "intensity_max", "intensity_std"]


def assert_table(table, labels, intensity=None):
    """scikit-image gets the labels' ranks, since it needs memory for every number up to the greatest."""
    present = np.unique(labels[labels > 0])
    ranks = np.where(labels > 0, np.searchsorted(present, labels) + 1, 0)
    names = ["label", "area", "centroid", "bbox", *(INTENSITIES if intensity is not None else [])]
    with np.errstate(all="ignore"):
        wanted = regionprops_table(ranks, None if intensity is None else intensity.astype(float), names)
    wanted = {name.replace("-", "_"): column for name, column in wanted.items()} | {"label": present}
    assert table.dtype.names == tuple(wanted)
    for name, column in wanted.items():
        assert table.dtype[name] == ("float64" if name.startswith(("centroid", "intensity")) else "int64")
        assert_allclose(table[name], column, 1e-12 if name in ("intensity_mean", "intensity_std") else 0, err_msg=name)


def test_tables(library_calls):
    generator = np.random.default_rng(0)
    numbers = np.int32([0, -4, 1, 2, 31, 32, 1024, 70000, 2**31 - 1])
    shapes = [awkward_shape(generator, 2 + number % 2) for number in range(4)] + [(131, 67), (5, 67, 19)]
    arrays = [numbers[patches(generator, shape, len(numbers))] for shape in shapes] + [np.zeros((3, 4), "int32")]
    calls = [("regionprops", src, {"intensity": noise(generator, src.shape) + 3}) for src in arrays]
    for (_, src, arguments), table in zip(calls, library_calls(calls), strict=True):
        assert_table(table, src, **arguments)


@pytest.mark.parametrize(("dtype", "of_intensity"), [("uint8", "int64"), ("int16", "uint16"), ("uint64", "bool")])
def test_other_dtypes(library, dtype, of_intensity):
    generator = np.random.default_rng(1)
    src = (patches(generator, (23, 29), 6) * (min(np.iinfo(dtype).max, 2**32 - 1) // 5)).astype("uint32").astype(dtype)
    intensity = noise(generator, src.shape, of_intensity)
    assert_table(library("regionprops", src, intensity=intensity), src, intensity)


def test_awkward_intensities(library):
    rows = [[1, np.nan, 3], [np.inf, 1, 2], [-np.inf, np.inf, 0], [-np.inf] * 3, [0.5] * 3, [1e-150, 3e-150, 0]]
    intensity = np.array([*rows, [1e150, -3e150, 1], [1e9 + 0.25, 1e9, 1e9 + 0.5]])
    src = np.indices(intensity.shape, "int32")[0] + 1
    assert_table(library("regionprops", src, intensity=intensity), src, intensity)


def test_many_labels_one_huge_object_and_none(library_calls):
    many = np.random.default_rng(2).permutation(300 * 301).astype("int32").reshape(300, 301) * 7
    arrays = [many, np.ones((3, 70001), "int32"), np.zeros((0, 5), "int32")]
    table, huge, empty = library_calls([("regionprops", src, {}) for src in arrays])
    ys, xs = np.unravel_index(many.argsort(axis=None)[1:], many.shape)
    assert_array_equal(table.tolist(), np.stack([many[ys, xs], xs * 0 + 1, ys, xs, ys, xs, ys + 1, xs + 1], axis=1))
    assert huge.tolist() == [(1, 210003, 1, 35000, 0, 0, 3, 70001)]
    assert (empty.dtype, len(empty)) == (table.dtype, 0)


def test_a_table_is_never_cut_short(library):
    src = np.int32([[1, 2], [3, 3]])
    assert len(library("regionprops", src, max_rows=3)) == 3
    with pytest.raises(pipeline.RunError, match="more labels than the table's 2 rows; raise max_rows"):
        library("regionprops", src, max_rows=2)


def test_files_hold_the_rows_and_the_names(tmp_path):
    text = """
        buffers.a = { dtype = "int32", values = [[[0, 4, 4], [9, 0, 0]], [[0, 0, 0], [0, 0, 6]]] }
        buffers.first = { output = "first.csv" }
        buffers.last = { output = "last.npy" }
        tasks = [
          { use = "std:regionprops", args = { src = "a[0]", dst = "first" } },
          { use = "std:regionprops", args = { src = "a[0]", dst = "last" } },
          { use = "std:regionprops", args = { src = "a[1]", dst = "last" } },
        ]
    """
    done = cli_in_process(["run", str(write_spec(tmp_path, text))], None)
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    header, *rows = (tmp_path / "first.csv").read_text().split()
    assert header == "label,area,centroid_0,centroid_1,bbox_0,bbox_1,bbox_2,bbox_3"
    assert rows == ["4,2,0.0,1.5,0,1,1,3", "9,1,1.0,0.0,1,0,2,1"]
    assert np.load(tmp_path / "last.npy").tolist() == [(6, 1, 1, 2, 1, 2, 2, 3)]


def filtered(step, src, arguments):
    labels, places, areas = np.unique(src, return_inverse=True, return_counts=True)
    kept = (labels > 0) & (areas >= arguments.get("min_area", 0)) & (areas <= arguments.get("max_area", np.inf))
    return (kept.cumsum() * kept)[places].reshape(src.shape).astype(src.dtype)


def test_filter_labels(library_calls):
    generator, calls = np.random.default_rng(3), []
    for shape in [awkward_shape(generator, 1 + number % 3) for number in range(6)] + [(0, 3), (601, 499)]:
        src = patches(generator, shape, np.prod(shape) // 2 + 1) * 37 - 40
        calls.append(("filter_labels", src, {"min_area": 2, "max_area": 4.5}))
    calls += [("filter_labels", src, {}), ("filter_labels", src * 0, {"min_area": 1})]
    results = library_calls(calls)
    assert_each_matches(calls, results, filtered)
    assert results[-2].max() > 2**16


def test_filter_labels_counts_and_refuses_a_huge_label(library):
    found, count = library(
        "filter_labels", np.int64([9, 9, 4, 0, 2**32 - 1, 2**32 - 1]), None, ("dst", "count"), min_area=2
    )
    assert (found.tolist(), count.tolist()) == ([1, 1, 0, 0, 2, 2], [2])
    with pytest.raises(pipeline.RunError, match="src has a label above 4294967295"):
        library("filter_labels", np.int64([1, 2**32]))


@pytest.mark.parametrize(
    ("step", "src", "arguments", "words"),
    [
        ("regionprops", np.ones((2, 3), bool), {}, "src must hold integer labels, not bool"),
        ("regionprops", np.ones(3, "int32"), {}, "src must have 2 or 3 dimensions"),
        ("regionprops", np.ones((2, 3), "int32"), {"intensity": np.ones((3, 2))}, "intensity must have the shape"),
        ("regionprops", np.ones((2, 3), "int32"), {"dtype": "float32"}, "table"),
        ("filter_labels", np.ones(3, "float32"), {}, "src must hold integer labels, not float"),
        ("filter_labels", np.ones(3, "int32"), {"min_area": 3, "max_area": 2}, "no more than max_area"),
    ],
)
def test_mistakes(library, step, src, arguments, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library(step, src, **arguments)
