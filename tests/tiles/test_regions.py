"""The steps that measure and choose objects, on tiles, against SciPy and scikit-image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure, segmentation

import pipeline
from tests.tiles.test_labels import awkward_mask, spiral

pytestmark = pytest.mark.usefixtures("cubic_tiles")


def spec(step, inputs="src", outputs="dst", **params):
    buffers = [f"{name}.input = true" for name in inputs.split()] + [
        f"{name}.output = true" for name in outputs.split()
    ]
    args = [f'{name} = "{name}"' for name in f"{inputs} {outputs}".split()] + [f"{k} = {v}" for k, v in params.items()]
    return f'buffers = {{ {", ".join(buffers)} }}\ntasks = [{{ use = "std:{step}", args = {{ {", ".join(args)} }} }}]'


def test_regionprops_merges_every_column(tiled):
    random = np.random.default_rng(0)
    labels = ndimage.label(awkward_mask((23, 26, 9)), np.ones((3, 3, 3)))[0].astype("int16") * 7
    labels[labels == 14], labels[random.random(labels.shape) < 0.01] = -3, 9  # background, and an object in every tile
    inputs = {"src": labels, "intensity": random.integers(60000, 65536, labels.shape).astype("uint16")}
    result = tiled(spec("regionprops", "src intensity", "dst count"), inputs, "160KiB")
    intensities = [f"intensity_{name}" for name in ("mean", "min", "max", "std")]
    names = ["label", "area", "centroid", "bbox", *intensities]
    expected = measure.regionprops_table(labels.clip(0), inputs["intensity"], names)
    assert list(result["dst"].dtype.names) == [name.replace("-", "_") for name in expected]
    for name, column in expected.items():
        tolerance = 1e-12 if name == "intensity_std" else 0
        np.testing.assert_allclose(result["dst"][name.replace("-", "_")], column, rtol=tolerance, err_msg=name)
    assert result["count"] == len(expected["label"]) and result.plan.count("axis") == 3


def test_regionprops_keeps_to_the_rules_for_floats_and_for_its_rows():
    labels = (np.arange(90 * 101).reshape(90, 101) % 6).astype("uint8")
    values = np.random.default_rng(0).normal(size=labels.shape) * np.array([1, 1, 1, 1e300, 1e-300, 0])[labels]
    values.flat[[1, -2 - 6]] = np.nan, -np.inf
    text, inputs = spec("regionprops", "src intensity", max_rows=5), {"src": labels, "intensity": values}
    with pipeline.loads(text, memory_limit="50KiB") as cut, pipeline.loads(text) as whole:
        found, expected = cut.run(inputs)["dst"], whole.run(inputs)["dst"]
        for name in expected.dtype.names:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-12, err_msg=name)
        assert cut.run(inputs | {"src": labels * 0})["dst"].shape == (0,)
        with pytest.raises(pipeline.PipelineError, match="more labels than the table's 5 rows; raise max_rows"):
            cut.run(inputs | {"src": np.repeat(np.arange(90, dtype="uint8") // 13, 101).reshape(90, 101)})


def test_more_objects_than_16_bits_can_number_are_labelled_chosen_and_measured(tiled):
    text = """
    buffers = { mask.input = true, kept.output = true, count.output = true, table.output = true, areas.output = true }
    tasks = [
      { use = "std:label", args = { src = "mask", dst = "labels" } },
      { use = "std:filter_labels", args = { src = "labels", dst = "kept", count = "count", max_area = 40 } },
      { use = "std:regionprops", args = { src = "kept", dst = "table" } },
      { compute = "areas = sum(table['area'])" },
    ]
    """
    mask = np.hstack([np.random.default_rng(0).random((701, 800)) < 0.33, spiral(701, 90)])
    result = tiled(text, {"mask": mask}, "6MiB")
    labels = ndimage.label(mask)[0]
    areas = np.bincount(labels.ravel())
    is_kept = areas <= 40
    np.testing.assert_array_equal(result["kept"], (np.cumsum(is_kept) * is_kept)[labels])
    np.testing.assert_array_equal(result["table"]["area"], areas[is_kept])
    assert result["count"] == is_kept.sum() > 65535 and result["areas"] == areas[is_kept].sum()


def test_a_hole_may_wind_through_many_tiles_before_it_meets_the_border(tiled):
    closed = np.pad(spiral(59, 48), 1, constant_values=True)
    mask = np.hstack([closed, ~spiral(61, 50), awkward_mask((61, 11))])
    result = tiled(spec("fill_holes"), {"src": mask}, "20KiB")
    np.testing.assert_array_equal(result["dst"], ndimage.binary_fill_holes(mask), strict=True)


def test_objects_that_touch_each_other_are_cleared_apart(tiled):
    labels = np.random.default_rng(0).choice(np.array([0, 0, 0, 1, 2, 3], "uint8"), (61, 150))
    labels[5:-5, 50:100], labels[:6, 50] = spiral(51, 50) * 4, 4
    result = tiled(spec("clear_border", buffer_size=2, bgval=7), {"src": labels}, "40KiB")
    np.testing.assert_array_equal(result["dst"], segmentation.clear_border(labels, 2, 7), strict=True)


def test_labels_expand_across_tiles_with_their_ties(tiled):
    random = np.random.default_rng(0)
    labels = (random.integers(1, 200, (131, 150)) * (random.random((131, 150)) < 0.02)).astype("uint8")
    result = tiled(spec("expand_labels", distance=5), {"src": labels}, "50KiB")
    np.testing.assert_array_equal(result["dst"], segmentation.expand_labels(labels, 5), strict=True)


@pytest.mark.parametrize(
    ("step", "args", "refusal"),
    [
        ("expand_labels", "spacing = [1, 1e-9]", "with this spacing it cannot run in tiles"),
        ("watershed", 'markers = "src"', "takes up to 2,146,435,072 elements"),
    ],
)
def test_what_is_not_cut_refuses_more_elements_than_it_can_index(step, args, refusal):
    text = f"""
    buffers = {{ src = {{ dtype = "uint8", shape = [70000, 70000], fill = 1 }}, dst.output = true }}
    tasks = [{{ use = "std:{step}", args = {{ src = "src", dst = "dst", {args} }} }}]
    """
    with pytest.raises(pipeline.SpecError, match=refusal), pipeline.loads(text) as loaded:
        loaded.plan()
