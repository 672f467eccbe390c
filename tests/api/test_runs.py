import tracemalloc

import numpy as np
import pytest
from support import run_spec, write_spec

import pipeline

DOUBLE = """
    [buffers]
    x = { input = true, dtype = "float32" }
    y = { like = "x", output = "y.npy" }
    [[tasks]]
    compute = "y = y + x * 2"
"""


@pytest.mark.parametrize("size", [0, 5, 3_000_001])
def test_results_belong_to_the_caller_and_every_run_starts_afresh(tmp_path, size):
    inputs = [np.random.default_rng(seed).random(size, np.float32) for seed in range(3)]
    with pipeline.load(write_spec(tmp_path, DOUBLE)) as loaded:
        results = [loaded.run({"x": x})["y"] for x in inputs]
    for seed, (x, y) in enumerate(zip(inputs, results, strict=True)):
        np.testing.assert_array_equal(x, np.random.default_rng(seed).random(size, np.float32))
        np.testing.assert_array_equal(y, 2 * x)
        assert y.flags.writeable
    assert not (tmp_path / "y.npy").exists()


def test_an_input_that_tasks_write_is_not_the_callers(tmp_path):
    x = np.ones(1 << 19, np.float32)
    text = 'buffers.x = { input = true, output = true }\ntasks = [{ compute = "x = x + 1" }]'
    assert (run_spec(tmp_path, text, {"x": x})["x"] == 2).all()
    assert (x == 1).all()


@pytest.mark.parametrize("size", [12, 2_400_000])
def test_layout_and_type_of_an_array_make_no_difference(tmp_path, size):
    x = (np.arange(size) % 251).reshape(3, -1)
    wide = np.repeat(x, 2, axis=1).astype(np.float32)
    with pipeline.load(write_spec(tmp_path, DOUBLE)) as loaded:
        for given in (x.astype(np.uint8), x.astype(">f4"), np.asfortranarray(x, np.float32), wide[:, ::2]):
            np.testing.assert_array_equal(loaded.run({"x": given})["y"], 2 * x)
        x[2, 1] = 2**24 + 1
        with pytest.raises(pipeline.SpecError, match=r"16777217.*\[2, 1\]"):
            loaded.run({"x": x})
        np.testing.assert_array_equal(loaded.run({"x": x % 2})["y"], x % 2 * 2)


def test_files_are_written_on_request_and_read_again_when_they_change(tmp_path):
    spec = write_spec(tmp_path, DOUBLE.replace("true", '"x.npy"'))
    np.save(tmp_path / "x.npy", [1, 2])
    with pipeline.load(spec) as loaded:
        for values in ([1, 2], [3, 4], [5, 6, 7]):
            np.save(tmp_path / "x.npy", values)
            assert (
                loaded.run(save=True)["y"].tolist() == np.load(tmp_path / "y.npy").tolist() == [2 * v for v in values]
            )


def test_failures_have_their_kinds(tmp_path):
    with pytest.raises(pipeline.SpecError) as caught:
        pipeline.load(write_spec(tmp_path, DOUBLE.replace("x * 2", "z * 2")))
    assert [(found.code, found.line) for found in caught.value.diagnostics] == [("unknown-name", 5)]
    with pipeline.load(write_spec(tmp_path, DOUBLE)) as loaded, pytest.raises(pipeline.SpecError, match="not given"):
        loaded.run()
    with pytest.raises(pipeline.PipelineError, match="closed"):
        loaded.run({"x": [1]})
    endless = 'tasks = [{ for = "t in range(3)", until = "t > 5", body = [] }]'
    with pytest.raises(pipeline.RunError, match="did not converge"):
        run_spec(tmp_path, endless)


def test_rows_cuts_an_output_to_what_the_device_found(tmp_path):
    text = """
        [buffers]
        count = { input = true }
        table = { dtype = "int32", shape = [4, 2], fill = "2 * i + j", output = true, rows = "count[0]" }
    """
    assert run_spec(tmp_path, text, {"count": [2]})["table"].tolist() == [[0, 1], [2, 3]]
    with pytest.raises(pipeline.RunError, match='rows is 5, but "table" has 4'):
        run_spec(tmp_path, text, {"count": [5]})


def test_a_long_loop_takes_constant_memory(tmp_path):
    text = """
        kernels.k.source = "kernel void add(global long *total, int t) { total[0] += t; }"
        params.passes = 1
        buffers.total = { dtype = "int64", shape = 1, output = true }
        tasks = [{ for = "t in range(passes)", body = [{ kernel = "add", global = 1 }] }]
    """
    peaks = []
    for passes in (4_000, 40_000):
        with pipeline.load(write_spec(tmp_path, text), params={"passes": passes}) as loaded:
            loaded.run()
            tracemalloc.start()
            assert loaded.run()["total"][0] == passes * (passes - 1) // 2
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000


def test_a_whole_number_makes_a_float_literal_too(tmp_path):
    text = """
        params.sigma = 1.5
        kernels.k = { source = "kernel void k(global float *x) { *x = SIGMA / 4; }", defines = { SIGMA = "{sigma}f" } }
        buffers.x = { dtype = "single", shape = 1, output = true }
        tasks = [{ kernel = "k", global = 1, when = "sigma in [2, -3, 1e-5]" }]
    """
    for sigma in (2, -3, 1e-5):
        assert run_spec(tmp_path, text, params={"sigma": sigma})["x"] == np.float32(sigma) / 4


def test_arguments_of_the_wrong_kind_are_explained(tmp_path):
    spec = write_spec(tmp_path, DOUBLE)
    with pytest.raises(pipeline.SpecError, match="device must be text"):
        pipeline.load(spec, device=0)
    with pipeline.load(spec) as loaded, pytest.raises(pipeline.SpecError, match="by name"):
        loaded.run(np.ones(3))


def test_constant_fills_of_every_width(tmp_path):
    fills = {"bool": "true", "int8": -3, "float16": 1.5, "float32": -0.0, "uint64": 2**63 + 5, "float4": 2.5}
    lines = [
        f'b{n} = {{ dtype = "{dtype}", shape = 7, fill = "{fill}", output = true }}'
        for n, (dtype, fill) in enumerate(fills.items())
    ]
    outputs = run_spec(tmp_path, "[buffers]\n" + "\n".join(lines).replace('"true"', "true"))
    for array, fill in zip(outputs.values(), [True, *list(fills.values())[1:]], strict=True):
        assert array.tobytes() == np.full(array.shape, fill, array.dtype).tobytes()
