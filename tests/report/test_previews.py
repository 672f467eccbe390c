"""The previews of outputs."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from pipeline.report.profiles.previews import preview_html

pytestmark = pytest.mark.filterwarnings("error")


def picture_in(html):
    return np.array(Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', html)[1]))).convert("RGB"))


def test_a_colour_picture_is_shown_as_it_is():
    pixels = np.random.default_rng(1).integers(0, 256, (20, 31, 3), np.uint8)
    np.testing.assert_array_equal(picture_in(preview_html(pixels)), pixels)


def test_a_large_field_is_shrunk_and_marks_what_is_not_finite():
    field = np.tile(np.linspace(-1, 1, 1024), (512, 1))
    field[:8] = np.nan
    html = preview_html(field)
    picture = picture_in(html)
    assert picture.shape == (128, 256, 3)
    assert (picture[0] == [255, 0, 255]).all()
    assert (np.diff(picture[-1] @ [0.3, 0.6, 0.1]) >= -1).all() and picture[-1, -1].sum() > 600
    assert "from -1 to 1" in html and "8,192 NaN or infinite" in html


def test_a_volume_shows_its_middle_slice():
    volume = np.zeros((5, 12, 12), bool)
    volume[2, 3, 4] = True
    html = preview_html(volume)
    assert np.argwhere(picture_in(html)[..., 0]).tolist() == [[3, 4]]
    assert "The slice [2]" in html


def test_a_curve_keeps_a_lone_peak():
    values = np.zeros(1_000_000, np.float32)
    values[750_001] = 5
    points = np.array(re.findall(r"([\d.]+),([\d.]+)", re.search(r'points="([^"]+)', preview_html(values))[1]), float)
    assert points[points[:, 1].argmin()] == pytest.approx([192, 4], abs=1)


def test_tables_have_their_columns_as_text():
    html = preview_html(np.arange(60).reshape(30, 2), ["<x>", "y"])
    assert "<th>&lt;x&gt;</th><th>y</th></tr><tr><td>0</td><td>1</td>" in html
    assert "The first 10 of 30 rows" in html
    assert "<th>mass</th></tr><tr><td>7</td><td>2.5</td>" in preview_html(
        np.array([(7, 2.5)], [("id", "i4"), ("mass", "f4")])
    )


@pytest.mark.parametrize("shape", [(), (0,), (1,), (11,), (3, 0), (1, 5000), (5000, 9), (9, 9, 2), (2, 3, 9, 9, 4)])
@pytest.mark.parametrize(
    "values", [[np.nan], [np.inf, 1.0], [-1.7e308, 1.7e308], [True], np.array([2**64 - 1, 0], "u8"), np.float16([6e4])]
)
def test_awkward_outputs_have_a_preview(shape, values):
    html = preview_html(np.resize(np.array(values), shape))
    assert re.search("<img|<svg|<td>|empty", html)
    assert len(html) < 20_000
