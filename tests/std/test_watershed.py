"""std:watershed against scikit-image where there are no ties, and against the definition where there are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.segmentation import watershed
from std.samples import assert_each_matches, awkward_shape, patches, serpentine

import pipeline


def reference(step, src, arguments):
    return watershed(src, **arguments)


def scattered(generator, shape, count):
    """Markers with gaps, repeats and both signs."""
    markers = np.zeros(shape, "int32")
    markers.flat[generator.integers(markers.size, size=count)] = generator.choice(
        [-3, 1, 2, 5, 70000, 2**31 - 1], count
    )
    return markers


def distinct(generator, shape, sigma=0):
    ranks = ndimage.gaussian_filter(generator.random(shape), sigma).ravel().argsort().argsort()
    return (ranks - ranks.size // 2).reshape(shape).astype("float32")


def flood_levels(src, markers, labels, connectivity):
    """The least height that a path from a marker must climb to each element, if it stays within one label."""
    levels = np.where((markers != 0) & (labels != 0), src, np.inf)
    footprint = ndimage.generate_binary_structure(src.ndim, connectivity)
    for label in np.unique(labels[labels != 0]):
        own, before = np.where(labels == label, levels, np.inf), None
        while not np.array_equal(own, before):
            lowest = ndimage.minimum_filter(own, footprint=footprint, mode="constant", cval=np.inf)
            before, own = own, np.where(labels == label, np.maximum(src, lowest), np.inf)
        levels = np.minimum(levels, own)
    return levels


def test_with_no_ties_it_is_scikit_images(library_calls):
    generator, calls = np.random.default_rng(0), []
    for number, shape in enumerate(
        [awkward_shape(generator, 1 + n % 3) for n in range(3)] + [(131, 127), (23, 29, 31)]
    ):
        for connectivity in range(1, len(shape) + 1):
            arguments = {"markers": scattered(generator, shape, 9), "connectivity": connectivity}
            mask = generator.random(shape) < generator.choice([0.6, 0.9, 1])
            calls.append(
                ("watershed", distinct(generator, shape, (number + connectivity) % 3), arguments | {"mask": mask})
            )
    assert_each_matches(calls, library_calls(calls), reference)


def test_wide_heights_many_labels_and_no_markers(library_calls):
    generator, shape = np.random.default_rng(1), (401, 409)
    src = distinct(generator, shape).astype("int64") + 2**45
    markers = (generator.random(shape) < 0.45) * np.arange(src.size, dtype="uint32").reshape(shape)
    assert len(np.unique(markers)) > 2**16
    calls = [("watershed", src, {"markers": markers}), ("watershed", src, {"markers": markers * 0})]
    assert_each_matches(calls, library_calls(calls), reference)


def test_with_ties_every_element_is_flooded_at_its_least_level(library_calls):
    generator, calls = np.random.default_rng(2), []
    for shape, connectivity, values in [((41, 43), 1, 2), ((41, 43), 2, 3), ((61, 59), 1, 9), ((9, 11, 13), 3, 5)]:
        arguments = {"markers": scattered(generator, shape, 7), "mask": generator.random(shape) < 0.85}
        src = patches(generator, shape, values).astype("float32")
        calls.append(("watershed", src, arguments | {"connectivity": connectivity}))
    results = library_calls(calls)
    for (_, src, arguments), found, again in zip(calls, results, library_calls(calls, serial=True), strict=True):
        markers, mask, connectivity = arguments.values()
        assert_array_equal(found, again)
        assert_array_equal(found != 0, watershed(src, **arguments) != 0)
        assert_array_equal(found[markers != 0], (markers * mask)[markers != 0])
        assert_array_equal(*(flood_levels(src, markers, labels, connectivity) for labels in (found, mask)))


def test_a_plateau_is_shared_by_distance_however_it_winds(library_calls):
    calls = []
    for height in (41, 801):
        mask, markers = serpentine(height, 6), np.zeros((height, 6), "int32")
        markers[0, 0], markers[-1, -1] = 1, 2
        calls.append(("watershed", np.zeros(mask.shape, "float32"), {"markers": markers, "mask": mask}))
    short, long = library_calls(calls)
    assert_array_equal(short, reference(*calls[0]))
    # The middle of this one is beyond the sweeps, and goes to one side.
    assert_array_equal(long != 0, mask)
    assert [ndimage.label(long == label)[1] for label in (1, 2)] == [1, 1]
    assert (long[:200] < 2).all() and (long[-200:] != 1).all()


def test_nan_is_highest_and_empty_arrays_pass(library_calls):
    src, markers = np.float32([0, 1, np.inf, 2, np.nan, 3, 1]), np.int32([1, 0, 0, 0, 0, 0, 2])
    calls = [("watershed", src[:n], {"markers": markers[:n], "mask": np.ones(n, bool)}) for n in (7, 0)]
    assert [found.tolist() for found in library_calls(calls)] == [[1, 1, 1, 1, 2, 2, 2], []]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "nothing is given for the input markers"),
        ({"markers": np.ones((4, 5), bool)}, "markers must hold integer labels, not bool"),
        ({"markers": np.ones((5, 4), "int32")}, "markers must have the shape of src"),
        ({"markers": np.ones((4, 5), "int32"), "mask": np.ones(20, bool)}, "mask must have the shape of src"),
    ],
)
def test_mistakes(library, arguments, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library("watershed", np.ones((4, 5), "float32"), **arguments)
