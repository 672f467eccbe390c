"""The library on devices whose work-groups or local memory are small."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.filters import threshold_otsu

from pipeline.runtime.machine import OpenCLMachine


@pytest.mark.parametrize("limit", [1, 8, 100])
def test_every_step(library, monkeypatch, limit):
    real_target = OpenCLMachine.target

    def small_target(*arguments):
        return replace(real_target(*arguments), max_work_group_size=limit, max_work_item_sizes=(limit,) * 3)

    monkeypatch.setattr(OpenCLMachine, "target", small_target)
    src = np.random.default_rng(0).normal(size=(70, 131)).astype("float32")
    counts = (src * 100).astype("int32")
    assert_allclose(library("gaussian", src), ndimage.gaussian_filter(src, 1), atol=1e-6)
    assert_allclose(library("convolve", src, weights=src[:3, :3]), ndimage.convolve(src, src[:3, :3]), atol=1e-5)
    assert_allclose(library("matmul", src, other=src.T.copy()), src @ src.T, atol=1e-3)
    assert_array_equal(library("median", src), ndimage.median_filter(src, 3))
    assert_array_equal(library("maximum", src, size=9), ndimage.maximum_filter(src, 9))
    assert_allclose(library("shift", src, shift=1.5), ndimage.shift(src, 1.5, order=1), atol=1e-6)
    assert_array_equal(library("erosion", src, size=3), ndimage.grey_erosion(src, 3))
    assert_array_equal(library("label", src > 0), ndimage.label(src > 0)[0])
    numbers = np.unique(counts.clip(0), return_inverse=True)[1].reshape(src.shape)
    assert_array_equal(library("filter_labels", counts), numbers)
    assert_array_equal(library("histogram", src), np.histogram(src)[0])
    assert_array_equal(library("transpose", src), src.T)
    assert_array_equal(library("sort", src), np.sort(src))
    assert library("otsu", src) == [threshold_otsu(src)]
    assert library("otsu", counts) == [threshold_otsu(counts)]


def test_wide_types_in_little_local_memory(library, monkeypatch):
    real_target = OpenCLMachine.target
    monkeypatch.setattr(OpenCLMachine, "target", lambda *given: replace(real_target(*given), local_mem_size=32 << 10))
    src = np.random.default_rng(0).integers(-(2**20), 2**20, (19, 2500))
    assert_array_equal(library("matmul", src, other=src.T.copy()), src @ src.T)
    for size in (3, 512, 513):
        assert_array_equal(library("minimum", src, size=[1, size]), ndimage.minimum_filter(src, [1, size]))
