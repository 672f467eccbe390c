"""Specs from a name, a dict or text, and what reaches Python as a warning."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import write_spec

import pipeline
from pipeline.frontend.resolve.context.spec_files import standard_specs

DOUBLE = {"buffers": {"x": {"input": True}, "y": {"output": True}}, "tasks": [{"compute": "y = 2 * x"}]}
DIFFERENCE = (
    "buffers.a.input = true\nbuffers.b.input = true\nbuffers.c.output = true\ntasks = [{ compute = 'c = a - b' }]"
)
KERNEL = "kernel void twice(global float *x) {\n    x[get_global_id(0)] *= 2;\n}"


def test_a_library_step_by_name():
    picture = np.random.default_rng(0).random((20, 31), np.float32)
    with pipeline.load("std:gaussian", params={"sigma": 2}) as blur:
        assert_allclose(blur.run({"src": picture})["dst"], ndimage.gaussian_filter(picture, 2), atol=1e-6)
    with pytest.raises(pipeline.SpecError, match='did you mean "std:gaussian"'):
        pipeline.load("std:gausian")


@pytest.mark.parametrize("name", standard_specs())
def test_every_step_loads_without_a_warning_and_refuses_what_use_would(name):
    assert pipeline.check(f"std:{name}") == []
    found = pipeline.check(f"std:{name}", inputs={"src": np.zeros((4, 4), "float16")})
    assert "argument-type" in [each.code for each in found]


def test_a_dict_holds_python_values_and_is_copied(tmp_path):
    np.save(tmp_path / "{odd}.npy", np.float32([1, 2]))
    spec = {
        "params": {"k": np.int64(3)},
        "buffers": {
            "x": {"input": tmp_path / "{odd}.npy"},
            "w": {"dtype": np.float32, "shape": (2,), "values": np.array([10, 20]), "fill": None},
            "y": {"output": "y.npy"},
        },
        "tasks": ({"compute": "y = k * x + w"},),
    }
    with pipeline.load(spec, base=tmp_path) as loaded:
        spec["params"]["k"] = 0
        assert loaded.run(save=True, outputs=["y"])["y"].tolist() == [13, 26]
    assert np.load(tmp_path / "y.npy").tolist() == [13, 26]


def test_text_finds_its_files_from_base_and_follows_their_edits(tmp_path):
    (tmp_path / "k.cl").write_text(KERNEL)
    text = """
        kernels.k.file = "k.cl"
        buffers.x = { dtype = "float32", values = [1, 2], output = true }
        tasks = [{ kernel = "twice", global = 2 }]"""
    with pipeline.loads(text, base=tmp_path) as loaded:
        assert loaded.run()["x"].tolist() == [2, 4]
        (tmp_path / "k.cl").write_text(KERNEL.replace("2", "10"))
        assert loaded.run()["x"].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("source", "start"),
    [
        (DOUBLE | {"tasks": [{"comput": "y = x"}]}, "<dict> tasks[0].comput: error[unknown-key]"),
        (DOUBLE | {"tasks": [{"compute": "y = x\ny = z"}]}, "<dict> tasks[0].compute:2:1: error[unknown-name]"),
        (
            {"tasks": [{"python": print}]},
            '<dict> tasks[0].python: error[wrong-type]: "python" must be a string, not a b',
        ),
        ({"kernels": {"k": {"source": KERNEL.replace("2", "two")}}}, "<dict> kernels.k.source:2:28: error"),
        ("\nbuffers.x.dtype = 'flaot32'\nbuffers.x.shape = 1", "<text>:2:19: error"),
        ("a = \n", "<text>:1:5: error[toml-syntax]"),
    ],
)
def test_a_mistake_names_its_place(source, start):
    assert any(str(found).startswith(start) for found in pipeline.check(source)), pipeline.check(source)
    with pytest.raises(pipeline.SpecError) as raised:
        pipeline.load(source)
    assert start in str(raised.value)


def test_what_is_no_spec_is_refused():
    endless = {}
    endless["tasks"] = [endless]
    for source in (3, None, endless):
        with pytest.raises(pipeline.SpecError, match="help:"):
            pipeline.load(source)


def test_check_takes_inputs_and_reads_none_of_their_data():
    class Dataset:
        dtype, shape = np.dtype("uint16"), (4, 10**6)

    assert pipeline.check(DIFFERENCE) == []
    assert [found.code for found in pipeline.check(DIFFERENCE, inputs={"a": Dataset(), "b": Dataset()})] == [
        "integer-wrap"
    ]
    assert "broadcast" in [found.code for found in pipeline.check(DIFFERENCE, inputs={"a": [1.0] * 3, "b": Dataset()})]


def test_a_warning_comes_once_and_blames_the_caller():
    with warnings.catch_warnings(record=True, action="always") as seen, pipeline.loads(DIFFERENCE) as loaded:
        for size in (2, 3, 2):
            loaded.run({"a": np.zeros(size, "uint16"), "b": np.ones(size, "uint16")})
    assert [(each.category, each.filename) for each in seen] == [(pipeline.SpecWarning, __file__)]
    assert "integer-wrap" in str(seen[0].message)


@pytest.mark.parametrize(
    ("body", "is_dropped"),
    [("return x + 1", True), ("return {'x': x + 1}", True), ("x += 1; return x", False), ("return x.sum()", False)],
)
def test_an_array_that_a_function_returns_is_not_dropped_in_silence(tmp_path, body, is_dropped):
    text = """
        buffers.x = { dtype = "int32", values = [1, 2], output = true }
        tasks = [{ python = "steps.py:step", args = { x = "x" }, writes = ["x"] }]"""
    spec = write_spec(tmp_path, text, {"steps.py": f"def step(x):\n    {body}\n"})
    with warnings.catch_warnings(record=True, action="always") as seen, pipeline.load(spec) as loaded:
        loaded.run()
        loaded.run()
    assert ["x[...] = value" in str(each.message) for each in seen] == [True] * is_dropped


def test_a_new_load_sees_an_edited_helper(tmp_path):
    (tmp_path / "steps.py").write_text("import my_gain\ndef step(x):\n    x *= my_gain.GAIN\n")
    spec = {
        "buffers": {"x": {"dtype": "int32", "values": [1], "output": True}},
        "tasks": [{"python": "steps.py:step", "args": {"x": "x"}, "writes": ["x"]}],
    }
    for gain in (2, 3):
        (tmp_path / "my_gain.py").write_text(f"GAIN = {gain}\n")
        with pipeline.load(spec, base=tmp_path) as loaded:
            assert loaded.run()["x"] == [gain]


def test_inputs_are_anything_that_numpy_takes(tmp_path):
    import dask.array
    import h5py

    data = np.arange(24, dtype=np.float32).reshape(4, 6)
    np.save(tmp_path / "a.npy", data)
    with h5py.File(tmp_path / "a.h5", "w") as file, pipeline.load(DOUBLE) as double:
        for given in (
            data.tolist(),
            data[::-1, ::2].T,
            np.broadcast_to(data[0], (4, 6)),
            data.astype(">f4"),
            np.load(tmp_path / "a.npy", mmap_mode="r"),
            file.create_dataset("a", data=data),
            dask.array.from_array(data, chunks=2),
        ):
            assert_array_equal(double.run({"x": given})["y"], 2 * np.asarray(given))


def test_a_batch_from_a_dict(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.float32([ord(name)]))
    buffers = {"x": {"input": "{name}.npy"}, "y": {"output": "out/{name}.npy"}}
    spec = {"params": {"k": 1}, "batch": {"name": "files"}, "buffers": buffers, "tasks": [{"compute": "y = k * x"}]}
    with pipeline.load(spec, base=tmp_path) as loaded:
        loaded.run(params={"k": 2}, save=True)
    assert [np.load(tmp_path / f"out/{name}.npy")[0] for name in "ab"] == [194, 196]


def test_an_array_in_a_dict_keeps_its_type():
    given = {"a": {"values": np.float32([0.1])}, "b": {"values": np.uint8([3]), "dtype": float}}
    with pipeline.load({"buffers": {name: keys | {"output": True} for name, keys in given.items()}}) as loaded:
        assert [array.dtype for array in loaded.run().values()] == [np.float32, np.float64]


def test_a_mask_is_not_dropped_in_silence():
    with pipeline.load(DOUBLE) as double, pytest.warns(pipeline.SpecWarning, match='mask of the input "x"'):
        double.run({"x": np.ma.masked_less(np.float32([1, -1]), 0)})


def test_a_batch_names_the_item_that_failed(tmp_path):
    np.save(tmp_path / "a.npy", np.float32([1]))
    (tmp_path / "b.npy").write_bytes(b"damaged")
    spec = {"batch": {"id": "files"}, "buffers": {"x": {"input": "{id}.npy", "output": "out/{id}.npy"}}}
    with pipeline.load(spec, base=tmp_path) as loaded, pytest.raises(pipeline.SpecError) as caught:
        loaded.run(save=True)
    assert caught.value._render_traceback_()[-1] == "  in the item id = b"
