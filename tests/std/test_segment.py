"""The main job against the same steps in SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support import SPECS, cli, write_spec

import pipeline

ndimage = pytest.importorskip("scipy.ndimage")

SEGMENT = SPECS / "segment.toml"
COINS = np.asarray(Image.open(SPECS / "data" / "coins.png"))


def with_scipy(grey, sigma=2, window=81, min_area=200):
    """The labels, and the table of objects."""
    flat = ndimage.white_tophat(ndimage.gaussian_filter(grey.astype("float32"), sigma), window)
    counts, edges = np.histogram(flat, 256)
    levels = (edges[:-1] + edges[1:]).astype(float) / 2
    below, moments = np.cumsum(counts)[:-1], np.cumsum(counts * levels)
    above = flat.size - below
    variances = below * above * (moments[:-1] / below - (moments[-1] - moments[:-1]) / above) ** 2
    labels, _ = ndimage.label(flat > levels[np.argmax(variances)])
    labels, _ = ndimage.label((labels > 0) & (np.bincount(labels.ravel()) > min_area)[labels])
    areas = np.bincount(labels.ravel())
    table = [
        [label, areas[label], rows.start, columns.start, rows.stop - 1, columns.stop - 1]
        for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1)
    ]
    return labels, np.array(table)


def assert_agrees(outputs, labels, table):
    assert outputs["count"] == [len(table)]
    assert_array_equal(outputs["objects"], table)
    assert_array_equal(outputs["labels"].any(axis=2), labels > 0)
    pairs = np.unique(np.column_stack([labels.ravel(), outputs["labels"].reshape(-1, 3)]), axis=0)
    assert len(pairs) == len(table) + 1, "each object has one colour"


@pytest.fixture(scope="module")
def segment():
    with pipeline.load(SEGMENT) as loaded:
        yield loaded


def test_it_checks_clean():
    assert pipeline.check(SEGMENT) == []


def test_it_finds_the_coins(segment):
    outputs = segment.run()
    assert outputs["count"] == [24]
    assert_agrees(outputs, *with_scipy(COINS))


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_colour_and_alpha(segment, channels):
    photo = np.stack([COINS] * channels, axis=2)
    photo[:, :, 1] = COINS // 2
    grey = COINS if channels == 2 else photo[:, :, :3] @ [0.299, 0.587, 0.114]
    assert_agrees(segment.run({"photo": photo}), *with_scipy(grey))


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (97, 101)], ids=str)
def test_a_blank_picture_has_no_objects(segment, shape):
    outputs = segment.run({"photo": np.full(shape, 9, "uint8")})
    assert outputs["count"] == [0]
    assert outputs["objects"].shape == (0, 6)
    assert not outputs["labels"].any()


def test_thousands_of_tangled_objects():
    photo = (np.random.default_rng(0).random((211, 307)) < 0.57).astype("uint8")
    params = {"sigma": 0, "window": 15, "min_area": 0}
    with pipeline.load(SEGMENT, params=params) as loaded:
        assert_agrees(loaded.run({"photo": photo}), *with_scipy(photo, **params))


def test_a_users_own_16_bit_picture(tmp_path):
    photo = COINS.T[:293, :211].astype("uint16") * 256
    Image.fromarray(photo).save(tmp_path / "mine.png")
    done = cli("run", SEGMENT, "--input", "photo=mine.png", "--out-dir", ".", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    labels, table = with_scipy(photo)
    assert f"count = [{len(table)}]" in done.stdout
    header, *rows = (tmp_path / "out" / "objects.csv").read_text().splitlines()
    assert header == "label,area,top,left,bottom,right"
    assert_array_equal([[int(cell) for cell in row.split(",")] for row in rows], table)
    assert_array_equal(np.asarray(Image.open(tmp_path / "out" / "labels.png")).any(axis=2), labels > 0)


def test_a_stack_or_an_even_window_is_refused(segment):
    with pytest.raises(pipeline.SpecError, match="one grey or colour picture"):
        segment.run({"photo": np.zeros((5, 40, 50), "uint8")})
    with pytest.raises(pipeline.SpecError, match="window must be odd"):
        pipeline.load(SEGMENT, params={"window": 80})


def test_the_sanitizer_finds_no_race_in_the_steps_on_objects(tmp_path):
    if "Oclgrind" not in cli("devices").stdout:
        pytest.skip("Oclgrind is not installed")
    text = """
        buffers.a = { dtype = "uint8", shape = [3, 5, 11], random = { seed = 1, high = 3 } }
        buffers.seeds = { like = "a", fill = "where(i + j + k == 2, k + 1, 0)" }
        tasks = [
          { use = "std:fill_holes", args = { src = "a" } },
          { use = "std:local_maxima", args = { src = "a" } },
          { use = "std:clear_border", args = { src = "a" } },
          { use = "std:find_boundaries", args = { src = "a", mode = "outer" } },
          { use = "std:find_boundaries", args = { src = "a", mode = "subpixel" } },
          { use = "std:distance_transform", args = { src = "a" } },
          { use = "std:expand_labels", args = { src = "seeds" } },
          { use = "std:watershed", args = { src = "a", markers = "seeds" } },
          { use = "std:filter_labels", args = { src = "a" } },
          { use = "std:regionprops", args = { src = "a", intensity = "seeds" } },
        ]
    """
    done = cli("run", write_spec(tmp_path, text), "--sanitize")
    assert done.returncode == 0, done.stderr
