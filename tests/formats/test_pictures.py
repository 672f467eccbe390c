import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Header, probe, read, read_into, save


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, 60000, shape).astype(dtype)


def assert_holds(file, expected):
    assert probe(DataPath(file)) == Header(expected.dtype, expected.shape)
    found = read(DataPath(file))
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def png_bytes(width, height, depth, colour_type, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    "pixels",
    [noise((5, 7), "u1") > 128, noise((5, 7), "u2"), *(noise((5, 7, channels), "u1") for channels in (2, 3, 4))],
)
def test_png_modes(tmp_path, pixels):
    save([(DataPath(tmp_path / "a.PNG"), pixels)])
    np.testing.assert_array_equal(Image.open(tmp_path / "a.PNG"), pixels)
    assert_holds(tmp_path / "a.PNG", pixels)


@pytest.mark.parametrize(("channels", "colour_type"), [(2, 4), (3, 2), (4, 6)])
def test_16_bit_colour_png_keeps_every_bit(tmp_path, channels, colour_type):
    pixels = noise((5, 7, channels), "u2")
    stored = pixels.astype(">u2").view("u1").reshape(5, -1)
    row_differences = np.diff(stored, axis=0, prepend=np.uint8(0))
    rows = b"".join(b"\2" + row.tobytes() for row in row_differences)
    (tmp_path / "a.png").write_bytes(png_bytes(7, 5, 16, colour_type, rows))
    assert_holds(tmp_path / "a.png", pixels)


def test_a_transparent_colour_adds_no_channel_to_a_16_bit_png(tmp_path):
    pixels = noise((1, 7, 3), "u2")
    whole, chunk = png_bytes(7, 1, 16, 2, b"\0" + pixels.astype(">u2").tobytes()), b"tRNS" + bytes(6)
    after_header = 33
    marked = struct.pack(">I10sI", 6, chunk, zlib.crc32(chunk))
    (tmp_path / "a.png").write_bytes(whole[:after_header] + marked + whole[after_header:])
    assert_holds(tmp_path / "a.png", pixels)


@pytest.mark.parametrize(
    ("palette", "options", "expected"),
    [
        ([9, 9, 9, 7, 7, 7], {}, [9, 7]),
        ([9, 9, 9, 7, 7, 7], {"transparency": 0}, [[9, 0], [7, 255]]),
        ([1, 2, 3, 4, 5, 6], {}, [[1, 2, 3], [4, 5, 6]]),
        ([1, 2, 3, 4, 5, 6], {"transparency": b"\x80\xff"}, [[1, 2, 3, 128], [4, 5, 6, 255]]),
    ],
)
def test_a_palette_gives_its_colours(tmp_path, palette, options, expected):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette(palette)
    image.save(tmp_path / "a.png", **options)
    assert_holds(tmp_path / "a.png", np.array([expected], np.uint8))


@pytest.mark.parametrize("height", [9, 10**9])
def test_a_png_with_fewer_rows_than_it_claims_is_refused(tmp_path, height):
    (tmp_path / "a.png").write_bytes(png_bytes(7, height, 8, 0, bytes(8 * 5)))
    with pytest.raises(Problem, match="truncated"):
        read(DataPath(tmp_path / "a.png"))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_pillows_size_limit_does_not_apply(tmp_path, monkeypatch, name):
    Image.new("L", (64, 32), 128).save(tmp_path / name, compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert_holds(tmp_path / name, np.full((32, 64), 128, np.uint8))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(noise((8, 16, 3), "u1")).save(tmp_path / "a.jpg", exif=exif)
    assert_holds(tmp_path / "a.jpg", np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P5 2 1 100\n\x0a\x64", np.array([[10, 100]], "u1")),
        (b"P5\r\n# 9 9\r\n2 1\r\n255\r\n\x0a\x64", np.array([[10, 100]], "u1")),
        (b"P5\n2 1\n1023\n\x00\x01\x03\xff", np.array([[1, 1023]], "u2")),
        (b"P2\n2 1\n1000\n7 # note\n999\n", np.array([[7, 999]], "u2")),
    ],
)
def test_pgm_values_are_not_rescaled(tmp_path, content, expected):
    (tmp_path / "a.pgm").write_bytes(content)
    assert_holds(tmp_path / "a.pgm", expected)


def test_wide_integers_are_written_only_if_they_fit(tmp_path):
    path = DataPath(tmp_path / "a.png")
    for top, dtype in ((255, "u1"), (256, "u2")):
        save([(path, np.array([[0, top]]))])
        assert_holds(path.file, np.array([[0, top]], dtype))
    with pytest.raises(Problem, match=r"value -1 at index \[0, 1\]"):
        save([(path, np.array([[0, -1]], np.int8))])
    with pytest.raises(Problem, match="value 256"):
        save([(DataPath(tmp_path / "a.jpg"), np.array([[256]], np.uint16))])


def test_colour_where_grey_is_declared_says_so(tmp_path):
    Image.new("RGB", (4, 2)).save(tmp_path / "a.png")
    with pytest.raises(Problem) as caught:
        read_into(DataPath(tmp_path / "a.png"), np.empty((2, 4)))
    assert (caught.value.code, "3 channels" in caught.value.help) == ("input-shape", True)
