"""Connected components on tiles, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import pipeline
from pipeline.tiles.measures.forests import least_connected


def labelling(connectivity=1, dst=""):
    return f"""
    buffers = {{ a.input = true, b = {{ output = true {dst} }}, n.output = true }}
    tasks = [{{ use = "std:label", args = {{ src = "a", dst = "b", count = "n", connectivity = {connectivity} }} }}]
    """


def spiral(height, width):
    mask = np.zeros((height, width), bool)
    for ring in range(0, min(height, width) // 2 - 1, 2):
        mask[ring, max(ring - 2, 0) : width - ring] = mask[height - 1 - ring, ring : width - ring] = True
        mask[ring : height - ring, width - 1 - ring] = mask[ring + 2 : height - ring, ring] = True
    return mask


def awkward_mask(shape):
    """Patterns side by side along the last axis, with a gap after each."""
    random, indices = np.random.default_rng(0), np.indices(shape)
    patterns = [
        indices.sum(0) % 2 == 0,  # as many objects as there can be, or one that touches only at edges
        (indices % 2 == indices[0] % 2).all(0),  # only at corners
        (indices[-1] % 2 == 0) | (indices[0] == shape[0] - 1),  # a comb whose teeth meet last
        *(random.random(shape) < share for share in (0.1, 0.3, 0.55)),
        np.broadcast_to(spiral(*shape[-2:]), shape) & (indices[0] % 3 > len(shape) - 4)
        if shape[1:]
        else indices[0] > 0,
    ]
    return np.concatenate([part for each in patterns for part in (each, np.zeros_like(each[..., :1]))], axis=-1)


@pytest.mark.usefixtures("cubic_tiles")
@pytest.mark.parametrize(
    ("shape", "connectivity", "limit"),
    [((701,), 1, "12KiB"), ((61, 50), 2, "20KiB"), *(((29, 26, 9), each, "60KiB") for each in (1, 2, 3))],
)
def test_objects_are_numbered_as_in_a_whole_run(tiled, shape, connectivity, limit):
    mask = awkward_mask(shape)
    result = tiled(labelling(connectivity), {"a": mask}, limit)
    labels, count = ndimage.label(mask, ndimage.generate_binary_structure(len(shape), connectivity))
    np.testing.assert_array_equal(result["b"], labels, strict=True)
    assert result["n"].tolist() == [count]
    assert result.plan.count("with a halo") == len(shape), result.plan


def test_there_may_be_no_object_or_one_or_as_many_as_dst_can_number():
    mask = np.zeros(5003, bool)
    with pipeline.loads(labelling(dst=', dtype = "uint8"'), memory_limit="12KiB") as loaded:
        for objects in (np.ones_like(mask), mask):
            result = loaded.run({"a": objects})
            assert (result["b"] == objects).all() and result["n"] == objects[0]
        mask[: 255 * 19 : 19] = True
        np.testing.assert_array_equal(loaded.run({"a": mask})["b"], ndimage.label(mask)[0].astype("uint8"), strict=True)
        mask[-1] = True
        with pytest.raises(pipeline.PipelineError, match="more components than the 255 that a dst of uchar"):
            loaded.run({"a": mask})


def test_the_host_unites_long_chains_in_any_order():
    random = np.random.default_rng(0)
    for order in (np.arange(3000), random.permutation(3000)):
        chains = order.reshape(3, -1)
        roots = least_connected(3000, chains[:, 1:].ravel(), chains[:, :-1].ravel())
        assert (roots[chains] == chains.min(1, keepdims=True)).all()
