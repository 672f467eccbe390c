"""Images and samplers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import run_spec, write_spec

import pipeline

pytestmark = pytest.mark.usefixtures("with_images")

HEAD = '''
kernels.images.source = """
kernel void shift(read_only image2d_t src, sampler_t how, float2 by, float2 unit, write_only image2d_t dst) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(dst, at, read_imagef(src, how, (convert_float2(at) + 0.5f + by) * unit));
}
kernel void depth_sum(read_only image3d_t volume, global uint4 *sums) {
    const sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
    int x = get_global_id(0), y = get_global_id(1);
    uint4 sum = 0;
    for (int z = 0; z < get_image_depth(volume); z++)
        sum += read_imageui(volume, exact, (int4)(x, y, z, 0));
    sums[y * get_image_width(volume) + x] = sum;
}
"""
'''
SHIFT = """
buffers.src = {{ dtype = "float4", input = true, image = true }}
buffers.dst = {{ like = "src", image = true, output = true }}
[[tasks]]
kernel = "shift"
args = {{ how = {{ sampler = {{ {sampler} }} }}, by = {by}, unit = {unit} }}
global = [16, 8]
"""
PICTURE = np.random.default_rng(0).random((8, 16, 4), np.float32)


@pytest.mark.parametrize(
    ("sampler", "by", "mode"),
    [
        ('address = "clamp_to_edge", filter = "linear"', [0.25, -1.5], "nearest"),
        ('address = "clamp"', [3, -2], "grid-constant"),
        ('address = "repeat", normalized = true', [3, -2], "grid-wrap"),
        ('address = "mirrored_repeat", normalized = true', [3, -2], "reflect"),
    ],
)
def test_samplers_agree_with_scipy(tmp_path, sampler, by, mode):
    unit = [1 / 16, 1 / 8] if "normalized" in sampler else [1, 1]
    found = run_spec(tmp_path, HEAD + SHIFT.format(sampler=sampler, by=by, unit=unit), {"src": PICTURE})["dst"]
    assert_allclose(found, ndimage.shift(PICTURE, (-by[1], -by[0], 0), order=1, mode=mode), atol=1e-5)


def test_a_volume_is_filled_by_compute(tmp_path):
    volume = np.random.default_rng(0).integers(0, 256, (3, 5, 7, 4), np.uint8)
    text = """
    buffers.plain = { dtype = "uchar4", input = true }
    buffers.volume = { like = "plain", image = true }
    buffers.back = { like = "plain", output = true }
    buffers.sums = { dtype = "uint4", shape = [5, 7], output = true }
    tasks = [{ compute = "volume = plain" }, { kernel = "depth_sum", global = [7, 5] }, { compute = "back = volume" }]
    """
    found = run_spec(tmp_path, HEAD + text, {"plain": volume})
    assert_array_equal(found["sums"], volume.sum(axis=0))
    assert_array_equal(found["back"], volume)


def test_images_swap_in_a_loop_and_start_afresh(tmp_path):
    text = """
    buffers.src = { dtype = "float", shape = [8, 16], fill = "16 * i + j", image = true }
    buffers.dst = { like = "src", image = true }
    buffers.blank = { like = "src", image = true, output = true }
    buffers.twice = { output = true }
    [[tasks]]
    for = "t in range(3)"
    body = [
      { kernel = "shift", args = { how = { sampler = {} }, by = [1, 0], unit = [1, 1] }, global = [16, 8] },
      { swap = ["src", "dst"] },
    ]
    [[tasks]]
    compute = "twice = 2 * src\\nblank[2] = blank[2] + src[0]"
    """
    moved = np.arange(128).reshape(8, 16)[:, np.minimum(np.arange(16) + 3, 15)]
    with pipeline.load(write_spec(tmp_path, HEAD + text)) as loaded:
        for _ in range(2):
            found = loaded.run()
            assert_array_equal(found["twice"], 2 * moved)
            assert_array_equal(found["blank"], np.outer(np.arange(8) == 2, moved[0]))


def test_an_unsupported_format_lists_the_supported_ones(tmp_path, monkeypatch):
    import pyopencl as cl

    offered = [
        cl.ImageFormat(cl.channel_order.RGBA, kind) for kind in (cl.channel_type.FLOAT, cl.channel_type.UNSIGNED_INT8)
    ]
    monkeypatch.setattr(cl, "get_supported_image_formats", lambda *_: offered)
    with pytest.raises(pipeline.SpecError, match=r"(?s)no 2-D images of short2.*supports uchar4, float4"):
        run_spec(tmp_path, 'buffers.a = { dtype = "short2", shape = [4, 4], image = true, output = true }')


def test_an_image_that_is_too_wide(tmp_path):
    with pytest.raises(pipeline.PipelineError, match=r"shape \[1, 3000000\], but images on .* reach"):
        run_spec(tmp_path, 'buffers.a = { dtype = "uchar4", shape = [1, 3000000], image = true, output = true }')


@pytest.mark.parametrize(
    ("right", "wrong", "code"),
    [
        ('"float4"', '"float3"', "image-format"),
        ('like = "src", image = true', 'like = "src"', "argument-kind"),
        ("[8, 16],", "[2, 8, 16],", "argument-kind"),
        ('"clamp"', '"repeat"', "conflicting-keys"),
        ('"clamp"', '"clam"', "wrong-type"),
    ],
)
def test_check_finds_mistakes(tmp_path, right, wrong, code):
    text = SHIFT.format(sampler='address = "clamp"', by=[0, 0], unit=[1, 1]).replace(
        "input = true,", "shape = [8, 16],"
    )
    found = pipeline.check(write_spec(tmp_path, HEAD + text.replace(right, wrong)))
    assert {problem.code for problem in found if problem.severity == "error"} == {code}
