"""On a device with no double, each step is right, or says that it cannot be. Mesa's rusticl is such a device."""

import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import measure, morphology, segmentation
from skimage.filters import threshold_otsu
from support import SPECS, choice_of, cli, run_spec, write_spec

import pipeline
from pipeline.frontend.resolve.context.spec_files import standard_specs
from pipeline.runtime.device.devices import all_devices

WEIGHTS = np.float32([[1, -2, 0.5], [0, 3, 0.25], [2, 1, -1]])
GEOMETRY = {
    "affine_transform": {"matrix": [[0.9, 0.2], [-0.1, 1.1]], "mode": "mirror"},
    "rotate": {"angle": 20, "mode": "nearest"},
    "shift": {"shift": [0.3, -2.5]},
    "zoom": {"zoom": 1.7, "mode": "reflect"},
}
REFERENCES = {
    **{
        step: partial(getattr(ndimage, f"grey_{step}"), size=3)
        for step in ("erosion", "dilation", "opening", "closing")
    },
    "white_tophat": partial(ndimage.white_tophat, size=3),
    "laplace": ndimage.laplace,
    "uniform": ndimage.uniform_filter,
    **{step: partial(getattr(ndimage, step), order=1, **motion) for step, motion in GEOMETRY.items()},
    "convolve": lambda src: ndimage.convolve(src, WEIGHTS),
    "cumsum": np.cumsum,
    "gaussian": lambda src: ndimage.gaussian_filter(src, 1),
    "histogram": lambda src: np.histogram(src)[0],
    "label": lambda src: ndimage.label(src)[0],
    "matmul": lambda src: src @ src.T,
    "maximum": lambda src: ndimage.maximum_filter(src, 3),
    "median": lambda src: ndimage.median_filter(src, 3),
    "minimum": lambda src: ndimage.minimum_filter(src, 3),
    "otsu": lambda src: np.array([threshold_otsu(src)]),
    "sobel": ndimage.sobel,
    "sort": np.sort,
    "transpose": np.transpose,
}
ON_OBJECTS = {
    "clear_border": segmentation.clear_border,
    "distance_transform": ndimage.distance_transform_edt,
    "expand_labels": segmentation.expand_labels,
    "fill_holes": ndimage.binary_fill_holes,
    "filter_labels": lambda src: segmentation.relabel_sequential(src)[0],
    "find_boundaries": segmentation.find_boundaries,
    "local_maxima": morphology.local_maxima,
    "regionprops": measure.regionprops_table,
    "watershed": segmentation.watershed,
}
# These work in float64 on other devices.
WARNED = {
    "float32": [*GEOMETRY],
    "uint8": [*GEOMETRY, "convolve", "gaussian", "histogram", "otsu", "uniform"],
    "int64": [*GEOMETRY, "convolve", "gaussian", "histogram", "laplace", "otsu", "sobel", "uniform"],
}


@pytest.fixture
def device():
    found = [device for device in all_devices() if "cl_khr_fp64" not in device.extensions]
    if not found:
        pytest.skip("every device has double")
    return choice_of(found[0])


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*no-double")
        yield


def picture(dtype):
    """SciPy filters int64 as doubles, so its values are beyond float32's digits but within float64's."""
    generator = np.random.default_rng(0)
    top = {"float32": 1, "float64": 1, "uint8": 255, "int64": 2**28}[dtype]
    return (generator.random((37, 70)) * (generator.random((37, 70)) < 0.6) * top).astype(dtype)


def others(step, src):
    if step in GEOMETRY:
        return GEOMETRY[step]
    return {"convolve": {"weights": WEIGHTS}, "matmul": {"other": src.T.copy()}}.get(step, {})


def test_every_step_is_tried():
    assert {*REFERENCES, *ON_OBJECTS, "fftconvolve", "phase_correlation", "spmv"} == set(standard_specs())


@pytest.mark.parametrize(
    ("step", "dtype"), [(step, dtype) for dtype in WARNED for step in REFERENCES if step not in WARNED[dtype]]
)
def test_a_silent_step_is_right(library, step, dtype):
    src = picture(dtype)
    found, wanted = library(step, src, **others(step, src)), REFERENCES[step](src)
    if dtype == "float32" and step in ("convolve", "cumsum", "gaussian", "laplace", "matmul", "sobel", "uniform"):
        assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, strict=True)
    else:
        assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    ("step", "dtype"),
    [(step, dtype) for dtype in WARNED for step in WARNED[dtype] if step not in GEOMETRY or dtype == "float32"],
)
def test_a_step_that_wants_double_warns_and_comes_near(library, step, dtype):
    src = picture(dtype) >> 8 if (step, dtype) == ("otsu", "int64") else picture(dtype)
    with pytest.warns(UserWarning, match=f"no-double.* float32 stands in for float64 in std:{step}"):
        found = library(step, src, **others(step, src))
    assert_allclose(found.astype(float), REFERENCES[step](src), atol=2 * (dtype != "float32") + 1e-4 * src.max())


@pytest.mark.parametrize("step", REFERENCES)
def test_float64_is_refused(library, step):
    src = picture("float64")
    with pytest.raises(pipeline.SpecError, match=r'no-double.*"src" holds float64'):
        library(step, src, **others(step, picture("float32")))
    with pytest.raises(pipeline.SpecError, match=r'no-double.*"dst" holds float64'):
        library(step, picture("float32"), dtype="float64", **others(step, picture("float32")))


def labels():
    return ndimage.label(picture("uint8") > 60)[0] * 3


@pytest.mark.parametrize("step", sorted(ON_OBJECTS.keys() - {"distance_transform", "regionprops", "watershed"}))
def test_a_step_on_labels_is_right(library, step):
    assert_array_equal(library(step, labels()), ON_OBJECTS[step](labels()), strict=True)


def test_the_watershed_is_right(library):
    src, markers = np.random.default_rng(0).permutation(37 * 70).reshape(37, 70) + 2**40, labels() * (labels() < 30)
    assert_array_equal(library("watershed", src, markers=markers), segmentation.watershed(src, markers))


def test_distances_warn_unless_float32_is_asked_for(library):
    wanted = ndimage.distance_transform_edt(labels(), [0.3, 2])
    assert_allclose(library("distance_transform", labels(), dtype="float32", sampling=[0.3, 2]), wanted, rtol=1e-6)
    with pytest.warns(UserWarning, match="no-double"):
        assert_allclose(library("distance_transform", labels(), sampling=[0.3, 2]), wanted, rtol=1e-6)
    with pytest.warns(UserWarning, match="no-double"):
        found = library("expand_labels", labels(), spacing=[2, 0.5])
    assert_array_equal(found, segmentation.expand_labels(labels(), spacing=[2, 0.5]))


def test_a_table_warns_and_comes_near(library):
    intensity, names = picture("float32") + 100, ["area", "centroid", "intensity_mean", "intensity_std"]
    with pytest.warns(UserWarning, match="no-double"):
        table = library("regionprops", labels(), intensity=intensity)
    for name, wanted in measure.regionprops_table(labels(), intensity.astype(float), names).items():
        assert_allclose(table[name.replace("-", "_")], wanted, rtol=1e-5, err_msg=name)


def test_steps_through_transforms_warn_of_integers_alone(library):
    src = picture("uint8")[:3, :3]  # llvmpipe takes seconds to compile a longer transform
    moved, wanted = np.roll(src, (1, -1), (0, 1)), ndimage.convolve(src.astype("float32"), WEIGHTS, mode="constant")
    assert_allclose(library("fftconvolve", src.astype("float32"), weights=WEIGHTS), wanted, atol=1e-3)
    assert library("phase_correlation", moved, "float32", reference=src, upsample_factor=4).tolist() == [-1, 1]
    with pytest.warns(UserWarning, match="no-double"):
        assert_allclose(library("fftconvolve", src, weights=WEIGHTS), wanted, atol=1e-3)


def test_a_product_that_would_be_float64_warns(library):
    src, other = picture("int64"), picture("float32").T.copy()
    with pytest.warns(UserWarning, match="no-double"):
        assert_allclose(library("matmul", src, other=other), src @ other, rtol=1e-5)


def test_a_product_deeper_than_a_loop_may_be_long(library):
    src = np.random.default_rng(0).integers(0, 3, (16, 70001), "int32")
    assert_array_equal(library("matmul", src, other=src.T.copy()), src @ src.T)


def test_a_sparse_product(library):
    matrix = {"data": np.float32([2, 3, 4]), "indices": np.int64([1, 0, 1]), "indptr": np.int64([0, 1, 3])}
    assert_array_equal(library("spmv", np.float32([10, 1]), **matrix), np.float32([2, 34]), strict=True)


def test_a_threshold_that_float32_cannot_hold_fails(library):
    src = np.int32([1, 2, 3, 10, 11, 12]) + 2**30
    with pytest.warns(UserWarning, match="no-double"):
        with pytest.raises(pipeline.RunError, match="the threshold does not fit"):
            library("otsu", src)
        assert library("otsu", src, dtype="int32") == [2**30 + 3]


def test_a_window_whose_loops_llvmpipe_would_cut_short_is_refused(library, device):
    if not any(one.is_llvmpipe and choice_of(one) == device for one in all_devices()):
        pytest.skip("this device runs its loops to the end")
    with pytest.raises(pipeline.SpecError, match="cuts long loops short"):
        library("erosion", picture("float32"), radius=150)
    with pytest.raises(pipeline.SpecError, match="cuts long loops short"):
        library("convolve", picture("float32"), weights=np.ones((300, 300), np.float32))
    with pytest.raises(pipeline.SpecError, match="cuts long loops short"):
        library("median", picture("float32"), size=91)


def test_reductions_of_more_elements_than_llvmpipe_loops_over(device):
    a = np.random.default_rng(0).integers(0, 9, (2**21, 4), np.int32)
    buffers = {"a": {"input": True}, "rows": {"output": True}, "columns": {"output": True}}
    tasks = [{"compute": "rows = sum(a, axis=1)\ncolumns = a - sum(a, axis=0, dtype=int32)"}]
    with pipeline.load({"buffers": buffers, "tasks": tasks}, device=device) as sums:
        found = sums.run({"a": a})
    assert np.array_equal(found["rows"], a.sum(1)) and np.array_equal(found["columns"], a - a.sum(0))


def test_nan_still_fails(library):
    with pytest.raises(pipeline.RunError, match="src holds NaN"):
        library("otsu", np.float32([1, np.nan, 9]))


def test_fills(tmp_path, device):
    text = 'buffers.a = {{ dtype = "{}", shape = 4, fill = "{}", output = true }}'
    found = run_spec(tmp_path, text.format("int64", "2**60 + i"), device=device)["a"]
    assert found.tolist() == [2**60 + i for i in range(4)]
    with pytest.warns(UserWarning, match="no-double"):
        assert_allclose(run_spec(tmp_path, text.format("float32", "2**-i"), device=device)["a"], 0.5 ** np.arange(4))
    with pytest.raises(pipeline.SpecError, match="no-double"):
        run_spec(tmp_path, text.format("float64", "i"), device=device)


def test_the_command_line_warns(tmp_path, device):
    text = """
        buffers = { a = { dtype = "int32", shape = 9, fill = "i" }, b = { output = true } }
        tasks = [{ use = "std:gaussian", args = { src = "a", dst = "b" } }]
    """
    done = cli("run", write_spec(tmp_path, text), "--device", device)
    assert done.returncode == 0
    assert "spec.toml:2:18: warning[no-double]" in done.stderr


@pytest.mark.parametrize("dtypes", [("float32", "int64"), ("int64", "float32")])
def test_a_batch_warns_once_whichever_item_wants_double(tmp_path, device, dtypes):
    for number, dtype in enumerate(dtypes):
        np.save(tmp_path / f"in{number}.npy", picture(dtype))
    text = """
        batch.n = "files"
        buffers = { a = { input = "in{n}.npy" }, b = { output = "out{n}.npy" } }
        tasks = [{ use = "std:gaussian", args = { src = "a", dst = "b" } }]
    """
    done = cli("run", write_spec(tmp_path, text), "--device", device)
    assert (done.returncode, done.stderr.count("warning[no-double]")) == (0, 1)


def test_the_main_job_needs_no_double(tmp_path, device):
    done = cli("run", SPECS / "segment.toml", "--device", device, "--out-dir", tmp_path)
    assert "count = [24]" in done.stdout
    assert "no-double" not in done.stderr
