"""A built kernel may take smaller work-groups than its device does."""

from math import prod
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import run_spec

import pipeline
from pipeline.planner.schedule import geometry
from pipeline.runtime import group_limits
from pipeline.runtime.device.workarounds import largest_group

LIMIT = 16

SIZES = """
kernels.k.source = "kernel void sizes(global int *y) { y[get_global_id(0)] = get_local_size(0); }"
buffers.y = { dtype = "int32", shape = 4096, output = true }
tasks = [{ kernel = "sizes", global = 4096 }]
"""


@pytest.fixture
def groups(monkeypatch):
    """Makes every kernel report a small limit, and gives the size of each group that is then launched."""
    choose, seen = geometry.pieces_for, []

    def watched(*arguments):
        pieces = choose(*arguments)
        seen.extend(prod(piece.local_size) for piece in pieces)
        return pieces

    monkeypatch.setattr(geometry, "pieces_for", watched)
    monkeypatch.setattr(group_limits, "_reported_group", lambda built, device: LIMIT)
    monkeypatch.setattr(group_limits, "largest_group", lambda device, kernel, reported: reported)
    monkeypatch.setattr(group_limits, "_has_tight_limits", lambda device: True)
    return seen


def test_a_chosen_group_fits_the_kernel(tmp_path, groups):
    assert 0 < run_spec(tmp_path, SIZES)["y"].max() <= LIMIT


def test_a_written_group_that_is_too_large_is_refused_with_the_kernels_limit(tmp_path, groups):
    with pytest.raises(pipeline.PipelineError, match=r"\[32\] are too large for sizes, .* takes 16 work-items"):
        run_spec(tmp_path, SIZES.replace("global = 4096", "global = 4096, local = 32"))


def test_a_generated_kernel_is_made_again_for_smaller_groups(tmp_path, groups):
    spec = """
    buffers.x = { input = true }
    buffers.total = { output = true }
    tasks = [{ compute = "total = sum(x)" }]
    """
    x = np.arange(1 << 20)
    assert_array_equal(run_spec(tmp_path, spec, {"x": x})["total"], x.sum())
    assert max(groups) <= LIMIT


def test_a_library_step_is_made_again_for_smaller_groups(tmp_path, groups):
    spec = """
    buffers.x = { input = true }
    buffers.y = { output = true }
    tasks = [{ use = "std:gaussian", args = { src = "x", dst = "y", sigma = 2 } }]
    """
    x = np.random.default_rng(1).random((70, 90), np.float32)
    assert_allclose(run_spec(tmp_path, spec, {"x": x})["y"], ndimage.gaussian_filter(x, 2), atol=1e-5)
    assert max(groups) <= LIMIT


@pytest.mark.parametrize(
    ("vendor", "required", "largest"),
    [
        ("rocm", (32, 32, 1), 1024),
        ("rocm", None, 256),
        ("nvidia", None, 1024),
        ("llvmpipe", None, 1024),
        ("other", (32, 32, 1), 256),
    ],
)
def test_drivers_that_run_more_than_they_report(vendor, required, largest):
    target = SimpleNamespace(max_work_group_size=1024)
    device = SimpleNamespace(
        is_nvidia=vendor == "nvidia", is_rocm=vendor == "rocm", is_llvmpipe=vendor == "llvmpipe", target=target
    )
    assert largest_group(device, SimpleNamespace(required_local=required), 256) == largest
