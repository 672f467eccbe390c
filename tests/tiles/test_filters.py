"""Library steps on tiles, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import pipeline

VOLUME = np.random.default_rng(0).integers(0, 4000, (41, 50, 67)).astype("uint16")


def chain(*steps):
    names = ["a", *(f"t{number}" for number in range(len(steps) - 1)), "b"]
    tasks = (
        f'{{ use = "std:{step}", args = {{ src = "{src}", dst = "{dst}", {args} }} }}'
        for (step, args), src, dst in zip(steps, names, names[1:], strict=False)
    )
    return f"buffers = {{ a.input = true, b.output = true }}\ntasks = [{', '.join(tasks)}]"


def test_halos_add_up_and_edge_modes_apply_at_the_ends_of_the_data_alone(tiled):
    text = chain(
        ("median", 'size = 3, mode = "mirror"'), ("maximum", 'size = 4, origin = -1, mode = "constant", cval = 2000')
    )
    picture = VOLUME.reshape(-1, 67)
    result = tiled(text, {"a": picture}, "100KiB")
    median = ndimage.median_filter(picture, 3, mode="mirror")
    np.testing.assert_array_equal(result["b"], ndimage.maximum_filter(median, 4, origin=-1, mode="constant", cval=2000))
    assert result.sweeps == 1 and "a halo of 3 before and 3 after" in result.plan


def test_a_window_goes_on_round_the_ends_for_wrap(tiled):
    text = chain(("minimum", 'size = 5, mode = "wrap"'), ("maximum", 'size = 3, mode = "reflect"'))
    result = tiled(text, {"a": VOLUME}, "120KiB")
    expected = ndimage.maximum_filter(ndimage.minimum_filter(VOLUME, 5, mode="wrap"), 3)
    np.testing.assert_array_equal(result["b"], expected)
    assert "round the ends" in result.plan


def test_a_halo_may_be_wider_than_a_tile(tiled):
    line = VOLUME.ravel()[:3001]
    result = tiled(chain(("maximum", "size = 601")), {"a": line}, "7KiB")
    np.testing.assert_array_equal(result["b"], ndimage.maximum_filter(line, 601))
    core = int(result.plan.partition(" tiles of [")[2].partition("]")[0])
    assert core < 300


def test_blurs_have_the_bits_of_a_whole_run(tiled):
    volume = np.random.default_rng(0).random((90, 101, 70), "float32")
    result = tiled(chain(("gaussian", "sigma = 1.5"), ("uniform", "size = [17, 1, 3]")), {"a": volume}, "4MiB")
    result.assert_same_as_whole()
    expected = ndimage.uniform_filter(ndimage.gaussian_filter(volume, 1.5), [17, 1, 3])
    np.testing.assert_allclose(result["b"], expected, atol=1e-6)


@pytest.mark.parametrize("in_memory", [False, True])
def test_long_runs_of_a_file_go_in_chunks_that_end_within_them(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr("pipeline.runtime.memory.chunks.CHUNK_BYTES", 100_000)
    monkeypatch.setattr("pipeline.runtime.memory.transfers.CHUNK_BYTES", 100_000)
    monkeypatch.setattr("pipeline.formats.boxes.mapped.is_in_memory", lambda file: in_memory)
    volume = np.random.default_rng(0).integers(0, 1000, (5, 700, 301), "int32")
    np.save(tmp_path / "volume.npy", volume)
    spec = {
        "buffers": {"src": {"input": "volume.npy"}, "dst": {"output": "peaks.npy"}},
        "tasks": [{"use": "std:maximum", "args": {"src": "src", "dst": "dst", "size": 5}}],
    }
    with pipeline.load(spec, base=tmp_path, memory_limit="8MiB") as loaded:
        assert "axis 1 in" in repr(loaded.plan())
        loaded.run(save=True)
    np.testing.assert_array_equal(np.load(tmp_path / "peaks.npy"), ndimage.maximum_filter(volume, 5))
