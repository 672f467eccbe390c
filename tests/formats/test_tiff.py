"""A TIFF file gives its own pages, in their order, on every route."""

import struct
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import tifffile
from PIL import Image

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Header, StackReader, TemplateReader, plain_extent, probe, read, read_into

GREY = {"photometric": "minisblack"}
PLAIN = {"metadata": None, **GREY}


def noise(shape, dtype="u2"):
    return np.random.default_rng(0).integers(0, 60000, shape).astype(dtype)


STACK = noise((6, 20, 30))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.tif"


def write(file, *parts, **options):
    """Each part is an array and how to write it."""
    with tifffile.TiffWriter(file, **options) as writer:
        for array, settings in parts:
            writer.write(array, **settings)


def assert_holds(file, expected):
    path = DataPath(file)
    assert probe(path) == Header(expected.dtype, expected.shape)
    np.testing.assert_array_equal(read(path), expected, strict=True)
    whole, sliced = np.zeros_like(expected), np.zeros_like(expected)
    known = TemplateReader().read(path)
    read_into(path, whole)
    with closing(StackReader(path)) as reader:
        for index in range(len(expected)):
            reader.read_into(index, sliced[index, ...])
    found = [whole, sliced, *(known[1:] if known else ())]
    if (offset := plain_extent(path, expected.dtype, expected.shape)) is not None:
        found.append(np.frombuffer(file.read_bytes(), expected.dtype, expected.size, offset).reshape(expected.shape))
    for array in found:
        np.testing.assert_array_equal(array, expected)


def assert_refused(file, words):
    for route in (probe, read, StackReader, lambda path: read_into(path, np.empty_like(STACK))):
        with pytest.raises(Problem, match=words):
            route(DataPath(file))
    assert TemplateReader().read(DataPath(file)) is None


def overwrite(file, offset, content):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(content)


def tag_offset(file, page, code):
    with tifffile.TiffFile(file) as opened:
        return opened.pages[page].tags[code].offset


def ome(planes, depth=6, channels=1, uuid="urn:uuid:0"):
    return (
        f'<?xml version="1.0"?><OME UUID="{uuid}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
        f'Type="uint16" SizeX="30" SizeY="20" SizeZ="{depth}" SizeC="{channels}" SizeT="1">'
        f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((40, 50), "u2", {"bigtiff": True, "byteorder": ">"}),
        ((40, 50), "u2", {"tile": (16, 32)}),
        ((5, 40, 50), "i4", {"compression": "zlib", "predictor": True}),
        ((40, 50), "u1", {"compression": "lzw", "predictor": True}),
        ((5, 40, 50), "i2", {"compression": "lzw", "predictor": True, "byteorder": ">", "rowsperstrip": 7}),
        ((40, 50, 3), "u2", {"compression": "lzw", "predictor": True, "tile": (16, 32)}),
        ((3, 40, 50), "u1", {"compression": "packbits", "photometric": "rgb", "planarconfig": "separate"}),
        ((40, 50, 3), "f4", {"compression": "zlib", "predictor": True, "photometric": "rgb"}),
        ((40, 50), "f8", {"compression": "lzw", "photometric": "miniswhite"}),
        ((40, 50), "u2", {"compression": "zstd"}),
        ((2, 40, 50), "u2", {"compression": "png"}),
        ((2, 5, 40, 50), "c16", {}),
        ((2, 1, 5, 40, 50, 1), "u2", {}),
        ((2, 5, 40, 50), "u2", {"truncate": True}),
        ((2, 5, 40, 50), "u2", {"rowsperstrip": 7}),
        ((2, 5, 40, 50, 3), "u1", {"compression": "zlib"}),
        ((6, 32, 32), "u2", {"volumetric": True, "tile": (2, 16, 16)}),
        ((2, 5, 2, 40, 50), "u2", {"imagej": True}),
        ((2, 5, 2, 40, 50), "f4", {"imagej": True, "truncate": True, "byteorder": ">"}),
        ((2, 5, 40, 50, 3), "u1", {"imagej": True, "compression": "zlib"}),
        ((2, 5, 2, 40, 50), "u2", {"ome": True}),
        ((2, 5, 40, 50, 3), "u1", {"ome": True, "compression": "zlib", "tile": (16, 16)}),
        ((2, 3, 40, 50), "u1", {"ome": True, "photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_layouts_keep_their_shapes(file, shape, dtype, options):
    tifffile.imwrite(file, noise(shape, dtype), **options)
    assert_holds(file, noise(shape, dtype))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("codec", "pixels"), [("tiff_lzw", STACK[0]), ("group4", STACK[0] > 30000), ("raw", STACK[0] > 30000)]
)
def test_values_come_as_stored_whatever_the_orientation(file, orientation, codec, pixels):
    Image.fromarray(pixels).save(file, compression=codec, tiffinfo={274: orientation})
    assert_holds(file, pixels)


def test_only_a_compressed_file_loads_a_codec(tmp_path):
    tifffile.imwrite(tmp_path / "plain.tif", STACK)
    tifffile.imwrite(tmp_path / "packed.tif", STACK, compression="lzw")
    program = (
        "import sys; from pipeline.formats import DataPath, read; print('imagecodecs' in sys.modules)\n"
        "for name in sys.argv[1:]: read(DataPath(name)); print('imagecodecs._imcd' in sys.modules)"
    )
    command = [sys.executable, "-c", program, tmp_path / "plain.tif", tmp_path / "packed.tif"]
    assert subprocess.check_output(command, text=True).split() == ["False", "False", "True"]


@pytest.mark.parametrize("cuts", [[1], [5], [2], [1, 2, 3, 4, 5], [1, 3]])
@pytest.mark.parametrize("options", [GREY, PLAIN, {"compression": "zlib", **GREY}, {"truncate": True, **GREY}])
def test_like_pages_make_one_stack_however_they_were_appended(file, cuts, options):
    write(file, *((part.squeeze(), options) for part in np.split(STACK, cuts)))
    assert_holds(file, STACK)


@pytest.mark.parametrize("is_ome", [False, True])
def test_like_stacks_add_an_axis(file, is_ome):
    write(file, (STACK[:3], GREY), (STACK[3:], GREY), ome=is_ome)
    assert_holds(file, STACK.reshape(2, 3, 20, 30))


@pytest.mark.parametrize(
    "other", [{"compression": "zlib"}, {"rowsperstrip": 3}, {"tile": (16, 16)}, {"photometric": "miniswhite"}]
)
@pytest.mark.parametrize("odd", [range(1, 12, 2), [4], [0]], ids=["every other", "one", "the first"])
def test_pages_stored_in_different_ways_keep_their_order(file, other, odd):
    stack = noise((12, 20, 30))
    write(file, *((page, PLAIN | (other if number in odd else {})) for number, page in enumerate(stack)))
    assert_holds(file, stack)


@pytest.mark.parametrize("odd", [STACK[0].view("i2"), STACK[0, :15], STACK[0].T])
def test_one_unlike_page_among_many_is_refused(file, odd):
    write(file, *((odd if number == 4 else STACK[0], PLAIN) for number in range(12)))
    assert_refused(file, "its pages differ")


@pytest.mark.parametrize(
    "description",
    [
        '{"shape": [4, 20, 30]}',
        '{"shape": [20, 30]}',
        '{"shape": [6, 30, 20]}',
        '{"shape": [9, 20, 30]}',
        "ImageJ=1.53\nimages=4\nslices=4\n",
        "ImageJ=1.53\nimages=8\nchannels=2\nslices=4\n",
        ome('<TiffData IFD="0" PlaneCount="4"/>', depth=4),
        ome('<TiffData IFD="0" PlaneCount="6"/>', depth=9),
        ome("".join(f'<TiffData FirstZ="{z}" IFD="{z // 2}" PlaneCount="1"/>' for z in range(6))),
        "<?xml version='1.0'?><OME><Image></OME>",
    ],
)
def test_a_description_that_does_not_fit_the_pages_is_ignored(file, description):
    write(file, (STACK[0], {"description": description, **PLAIN}), *((page, PLAIN) for page in STACK[1:]))
    assert_holds(file, STACK)


def test_ome_says_which_page_is_which_plane(file):
    planes = "".join(f'<TiffData FirstC="{n // 3}" FirstZ="{n % 3}" IFD="{n}" PlaneCount="1"/>' for n in range(6))
    tifffile.imwrite(file, STACK, description=ome(planes, depth=3, channels=2), **PLAIN)
    assert_holds(file, STACK.reshape(2, 3, 20, 30).swapaxes(0, 1).copy())


@pytest.mark.parametrize("name", ["other.tif", "./other.tif", "{folder}/other.tif", "absent.tif"])
@pytest.mark.parametrize(
    "reference", ['<UUID FileName="{}">urn:uuid:1</UUID>', "<UUID\nFileName = '{}'/>", '<UUID a="b" FileName="{}"/>']
)
def test_a_renamed_ome_file_never_gives_anothers_pixels(tmp_path, file, name, reference):
    planes = f'<TiffData IFD="0" PlaneCount="6">{reference.format(name.format(folder=tmp_path))}</TiffData>'
    for target, stack in ((file, STACK), (tmp_path / "other.tif", STACK + 1)):
        tifffile.imwrite(target, stack, description=ome(planes, depth=3, channels=2), **PLAIN)
    assert_holds(file, STACK.reshape(3, 2, 20, 30))


@pytest.mark.parametrize("kind", [{}, {"ome": True}])
@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    ("thumbnail", "options"), [(noise((8, 8)), {}), (noise((5, 8, 3), "u1"), {}), (noise((19, 29)), {"subfiletype": 1})]
)
def test_a_thumbnail_is_left_out(file, kind, is_first, thumbnail, options):
    parts = [(STACK.reshape(3, 2, 20, 30), GREY), (thumbnail, options)]
    write(file, *(parts[::-1] if is_first else parts), **kind)
    assert_holds(file, STACK.reshape(3, 2, 20, 30))


@pytest.mark.parametrize(("marks", "notes"), [({}, 1), ({"subfiletype": 1}, 0)])
def test_a_thumbnail_that_is_only_guessed_is_noted(file, recwarn, marks, notes):
    write(file, (STACK, GREY), (noise((8, 9)), marks))
    assert_holds(file, STACK)
    assert sum("uint16 [8, 9]" in str(each.message) for each in recwarn) == notes


@pytest.mark.parametrize(("large", "small"), [("u1", "u2"), ("u2", "f4")])
def test_a_small_page_of_a_wider_type_is_no_thumbnail(file, large, small):
    write(file, (noise((100, 100), large), GREY), (noise((20, 30), small), GREY))
    assert_refused(file, "its pages differ")


def test_a_large_thumbnail_beside_an_ome_stack_is_left_out(file):
    write(file, (STACK, GREY), (noise((16, 16)), GREY), ome=True)
    assert_holds(file, STACK)


def test_a_thumbnail_after_each_page_is_left_out(file):
    write(file, *((picture, PLAIN) for page in STACK for picture in (page, page[::5, ::5])))
    assert_holds(file, STACK)


@pytest.mark.parametrize("is_ome", [False, True])
def test_a_pyramid_gives_its_base(file, is_ome):
    write(file, (STACK, {"subifds": 1}), (STACK[:, ::2, ::2], {"subfiletype": 1}), ome=is_ome)
    assert_holds(file, STACK)


def test_a_second_stack_of_small_pages_is_no_thumbnail(file):
    write(file, (STACK[0], GREY), (STACK[:, ::2, ::2], GREY))
    assert_refused(file, "its pages differ")


@pytest.mark.parametrize("page", [0, 3])
@pytest.mark.parametrize(
    ("place", "damage"),
    [(2, struct.pack("<H", 99)), (4, struct.pack("<I", 10**6)), (8, struct.pack("<I", 10**9))],
    ids=["type", "count", "offset"],
)
@pytest.mark.parametrize("code", [65000, 34665, 50839, 305], ids=["private", "exif", "imagej", "software"])
def test_a_damaged_tag_that_no_pixel_needs_is_ignored(file, caplog, page, place, damage, code):
    tags = {"software": "a camera"} if code == 305 else {"extratags": [(65000, "B", 40, bytes(40), False)]}
    write(file, *((picture, PLAIN | tags) for picture in STACK))
    offset = tag_offset(file, page, 305 if code == 305 else 65000)
    overwrite(file, offset, struct.pack("<H", code))
    overwrite(file, offset + place, damage)
    assert_holds(file, STACK)
    assert not caplog.records


@pytest.mark.parametrize("page", [0, 3])
@pytest.mark.parametrize("name", ["Compression", "Predictor", "SampleFormat", "StripOffsets", "StripByteCounts"])
def test_a_damaged_tag_that_the_pixels_need_is_refused(file, page, name):
    write(file, *((picture.view("i2"), {"compression": "zlib", "predictor": True, **PLAIN}) for picture in STACK))
    overwrite(file, tag_offset(file, page, name) + 2, struct.pack("<H", 99))
    assert_refused(file, "damaged")


@pytest.mark.parametrize(
    "options",
    [{"metadata": None}, {"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {"compression": "zlib"}],
)
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.8])
def test_a_truncated_stack_never_passes_for_a_shorter_one(file, caplog, options, kept):
    tifffile.imwrite(file, STACK, **options)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    assert_refused(file, r"a\.tif.*truncated")
    assert not caplog.records


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"truncate": True}, {"ome": True}, {"rowsperstrip": 2}])
def test_a_long_stack_is_checked_like_a_short_one(file, options):
    stack = noise((150, 2, 5, 6))
    tifffile.imwrite(file, stack, **options)
    whole = file.read_bytes()
    assert_holds(file, stack)
    tifffile.imwrite(file, stack[0, 0], append="force", **PLAIN)
    assert_holds(file, np.concatenate([stack.reshape(-1, 5, 6), stack[0, :1]]))
    file.write_bytes(whole[: stack.nbytes])
    assert_refused(file, "truncated")


def test_interleaved_bits_that_tifffile_misplaced_are_refused(file):
    bits = noise((5, 11, 3)) % 2 == 0
    tifffile.imwrite(file, bits, photometric="rgb")
    if np.array_equal(tifffile.imread(file), bits):
        pytest.skip("this tifffile writes them rightly")
    with pytest.raises(Problem, match="1-bit pixels with several samples"):
        read(DataPath(file))
