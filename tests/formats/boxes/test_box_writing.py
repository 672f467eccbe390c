"""What is written box by box is what `save` writes, and shows only when it is whole."""

import errno
import gzip
import os
from contextlib import closing

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from formats.boxes.boxing import finish, written
from formats.test_failed_writes import room_for
from PIL import Image

from pipeline.diagnostics import Problem
from pipeline.formats import Calibration, DataPath, Header, Saving, Storage, cutting, probe, read, save
from pipeline.formats.boxes import BoxWriter, disk_bytes, nifti, partials, publish, zarr_chunks
from pipeline.formats.hdf5 import deflated, filters
from pipeline.formats.tiff import strips

DATA = np.random.default_rng(0).integers(0, 200, (5, 21, 19)).astype("u2")
SPACED = Calibration((2.0, 0.5, 0.25), "um", "ZYX")
PLANES, CUBES = (3, 21, 19), (2, 8, 10)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cutting, "SLAB_BYTES", 500)
    monkeypatch.setattr(strips, "STRIP_BYTES", 200)
    monkeypatch.setattr(filters, "_CHUNK_BYTES", 400)
    monkeypatch.setattr(deflated, "LEAST_CHUNK_BYTES", 0)
    monkeypatch.setattr(zarr_chunks, "LEAST_CHUNK_BYTES", 1000)
    monkeypatch.setattr(partials, "LEAST_FORTRAN_RUN", 50)
    monkeypatch.setattr(nifti, "_RUN_BYTES", 16)
    monkeypatch.setattr(nifti, "_BLOCK_BYTES", 600)


def library_read(path):
    """The values, and how they are compressed."""
    suffix = path.file.suffix
    if suffix == ".tif":
        with tifffile.TiffFile(path.file) as file:
            return file.asarray(), (file.pages[0].compression, file.pages[0].description, file.pages[0].resolution)
    if suffix == ".h5":
        with h5py.File(path.file) as file:
            return file[path.member or "data"][...], file[path.member or "data"].compression
    if suffix == ".zarr":
        node = zarr.open(path.file, mode="r", path=path.member)
        array = node if isinstance(node, zarr.Array) else node["0"]
        return array[...], (array.compressors, dict(node.attrs), array.metadata.zarr_format)
    if suffix == ".npz":
        with np.load(path.file) as file:
            return file[path.member or "data"], file.zip.infolist()[-1].compress_type
    if suffix == ".mrc":
        return mrcfile.read(path.file), None
    if suffix in (".nii", ".gz"):
        return np.asarray(nibabel.load(path.file).dataobj), None
    return np.asarray(Image.open(path.file)) if suffix == ".png" else np.loadtxt(path.file, delimiter=","), None


def content(file):
    if file.is_dir():
        return {each.relative_to(file): each.read_bytes() for each in file.rglob("*") if each.is_file()}
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def size_on_disk(folder):
    return sum({each.stat().st_ino: each.stat().st_size for each in folder.rglob("*") if each.is_file()}.values())


CASES = [
    *((name, None, DATA, CUBES, True) for name in ("a.tif", "a.ome.tif", "a.h5::entry/a", "a.mrc")),
    *((name, "deflate", DATA, CUBES, False) for name in ("a.tif", "a.h5", "a.npz", "a.zarr", "a.nii.gz")),
    *((name, None, DATA, CUBES, False) for name in ("a.npz::b", "a.nii")),
    *((name, None, DATA, (5, 8, 10), True) for name in ("a.nii", "a.nii.gz")),
    *((name, None, DATA, PLANES, True) for name in ("a.zarr::b/c", "a.ome.zarr")),
    ("a.zarr", "none", DATA > 99, (4, 21, 19), True),
    ("a.ome.tif", "zstd", DATA > 99, CUBES, False),
    ("a.ome.tif", None, DATA > 99, CUBES, True),
    ("a.tif", None, DATA > 99, CUBES, False),
    ("a.tif", "zstd", DATA[..., :3] > 99, CUBES, False),
    ("a.tif", "zstd", DATA[..., :3].astype("u1"), CUBES, False),
    ("a.h5", "deflate", DATA > 99, CUBES, False),
    ("a.nii", None, DATA.astype("f2"), (5, 8, 10), True),
    ("a.mrc", None, DATA.astype("u1")[None], (1, *CUBES), True),
    ("a.mrc", None, DATA[0] * np.complex64(1 + 2j), (8, 8), True),
    ("a.png", None, DATA[0], (8, 8), False),
    ("a.csv", None, DATA[0], (8, 8), False),
    *((name, None, np.array(1.5), (), True) for name in ("a.tif", "a.h5", "a.zarr", "a.nii")),
    ("a.h5", None, DATA[:0], CUBES, True),
    ("a.tif", "zstd", DATA.ravel(), (500,), False),
]


@pytest.mark.parametrize(("name", "compression", "data", "grain", "is_in_place"), CASES)
def test_it_is_what_save_writes(tmp_path, name, compression, data, grain, is_in_place):
    storage = Storage(SPACED if data.shape == DATA.shape else Calibration(), compression)
    path, whole = DataPath.parse(name, tmp_path / "boxes"), DataPath.parse(name, tmp_path / "whole")
    save([(whole, data)], storage={whole: storage})
    needed = disk_bytes(path, data.dtype, data.shape, storage, grain)
    assert needed <= disk_bytes(path, data.dtype, data.shape, storage) + 2 * data.nbytes
    writer = written(path, data, grain, storage)
    assert (writer.form.is_in_place, path.file.exists()) == (is_in_place, False)
    finish(writer)
    assert size_on_disk(tmp_path / "boxes") <= needed
    (values, settings), (expected, expected_settings) = library_read(path), library_read(whole)
    assert np.array_equal(values, data.reshape(values.shape))
    assert (values.dtype, values.shape, settings) == (expected.dtype, expected.shape, expected_settings)
    assert probe(path).layout == probe(whole).layout
    if path.file.suffix == ".mrc":
        ours, theirs = content(path.file), content(whole.file)
        assert (ours[:76], ours[88:216], ours[220:]) == (theirs[:76], theirs[88:216], theirs[220:])
        statistics = [np.frombuffer(each[76:88] + each[216:220], "f4") for each in (ours, theirs)]
        np.testing.assert_allclose(*statistics, rtol=1e-5)
    elif path.file.suffix == ".gz" or (is_in_place and path.file.suffix != ".zarr"):
        assert content(path.file) == content(whole.file)
    finish(writer)  # as when a run is killed before it has removed its partials
    assert set(path.file.parent.iterdir()) == {path.file, writer.partial.parent}


def test_a_tiff_of_strips_opens_in_another_library(tmp_path):
    for data in (DATA, DATA > 99):
        finish(written(path := DataPath(tmp_path / "a.tif"), data, CUBES, Storage(compression="deflate")))
        with Image.open(path.file) as picture:
            picture.seek(4)
            assert np.array_equal(picture, data[4])


@pytest.mark.parametrize("name", ["a.raw", "a.tif", "a.h5", "a.npz", "a.zarr"])
def test_writers_join_one_partial_unless_it_is_for_something_else(tmp_path, name):
    path, partial = DataPath(tmp_path / name), tmp_path / "work" / "a"

    def writer(reopen, dtype=DATA.dtype, storage=Storage(SPACED)):  # noqa: B008
        return closing(BoxWriter(path, dtype, DATA.shape, storage, PLANES, partial, reopen))

    with pytest.raises(Problem, match="is missing"):
        writer(True)
    top, bottom = cutting.pieces(cutting.whole_box(DATA.shape), PLANES)
    with writer(False) as first, writer(True) as second:
        first.write(top, DATA[top])
        second.write(bottom, DATA[bottom] + 1)
    with pytest.raises(Problem, match="is not the start of"):
        writer(True, np.dtype("i2"))
    with pytest.raises(Problem, match="is not the start of"):
        writer(True, storage=Storage())
    with writer(True) as third:
        third.write(bottom, DATA[bottom])
        finish(third)
    earlier = content(path.file)
    with writer(False) as another_run:
        another_run.write(top, DATA[top] + 1)
    assert content(path.file) == earlier
    assert np.array_equal(np.fromfile(path.file, "u2") if name == "a.raw" else read(path).ravel(), DATA.ravel())


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.zarr"])
def test_members_large_small_and_earlier_share_a_file(tmp_path, name):
    old, small, late, other, *large = (DataPath(tmp_path / name, member) for member in "abcdef")
    save([(old, DATA[0]), (large[0], DATA[1])], storage={large[0]: Storage(compression="deflate")})
    saving = Saving()
    saving.write([(small, DATA[2])], {}, {small: Storage(Calibration(axes="YX"))})
    publish([written(path, DATA + number, PLANES, partial=str(number)) for number, path in enumerate(large)], saving)
    saving.write([(late, DATA[3])], {})
    save([(other, DATA[4])])  # by another run
    saving.flush()
    saving.rename()
    saving.discard()
    for path, data in zip((old, small, late, other, *large), (DATA[0], *DATA[2:], DATA, DATA + 1), strict=True):
        assert np.array_equal(library_read(path)[0], data)
    assert name == "a.npz" or probe(small).calibration.axes == "YX"
    assert name != "a.h5" or [library_read(path)[1] for path in large] == ["gzip", None]
    assert set(tmp_path.iterdir()) == {old.file, tmp_path / "work"}


def test_an_hdf5_file_is_copied_only_if_it_holds_something_to_keep(tmp_path):
    path = DataPath(tmp_path / "a.h5", "entry/a")
    save([(path, DATA[0])])
    finish(writer := written(path, DATA, CUBES))
    assert path.file.samefile(writer.partial)
    writer = written(path, DATA + 1, CUBES)
    with h5py.File(path.file, "r+") as file:
        file["entry"].attrs["NX_class"] = "NXentry"
    finish(writer)
    with h5py.File(path.file) as file:
        assert file["entry"].attrs["NX_class"] == "NXentry"
        assert np.array_equal(file["entry/a"], DATA + 1)
    save([(path := DataPath(tmp_path / "b.h5"), DATA)], storage={path: Storage(compression="deflate")})
    finish(written(path, DATA, CUBES))
    assert library_read(path)[1] == "gzip"


def test_a_zarr_2_store_stays_one_even_if_it_is_made_meanwhile(tmp_path):
    first = written(DataPath(tmp_path / "a.zarr", "a"), DATA, PLANES)
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    finish(first, written(DataPath(tmp_path / "a.zarr", "b"), DATA, PLANES, Storage(compression="deflate"), "b"))
    for array in map(zarr.open_group(tmp_path / "a.zarr").get, "ab"):
        assert array.metadata.zarr_format == 2
        assert np.array_equal(array, DATA)


def test_a_zarr_output_has_all_its_chunks_and_nothing_else(tmp_path):
    writer = written(path := DataPath(tmp_path / "a.zarr"), DATA, PLANES)
    (writer.partial / "cut-short.tmp").touch()
    finish(writer)
    assert sorted(each.as_posix() for each in content(path.file)) == ["c/0/0/0", "c/1/0/0", "zarr.json"]
    (writer.partial / "c/1/0/0").unlink()
    with pytest.raises(Problem, match=r"its chunk .* is missing"):
        finish(writer)
    with pytest.raises(ValueError, match="not whole chunks"):
        writer.write(cutting.whole_box((1, 21, 19)), DATA[:1])
    assert np.array_equal(read(path), DATA)


@pytest.mark.parametrize("grain", [(509, 2048, 2048), (100, 300, 2048), (509, 509, 509), (1, 4096, 4096), (96, 96, 96)])
def test_zarr_chunks_divide_the_grain(grain):
    chunks = zarr_chunks.chunks_within(Header(np.dtype("f4"), (2000, 2047, 2047)), grain)
    assert all(step % size == 0 or step >= 2047 for step, size in zip(grain, chunks, strict=True))
    assert 1 << 19 <= np.prod(chunks) * 4 <= 4 << 20


@pytest.mark.parametrize(
    ("name", "compression"),
    [("a.tif", "zstd"), ("a.h5", "deflate"), ("a.h5", None), ("a.npz", None), ("a.nii.gz", None), ("a.zarr", None)],
)
def test_a_full_disk_leaves_the_earlier_output_and_the_partial(tmp_path, name, compression):
    path = DataPath(tmp_path / name, "b" if name == "a.h5" else None)
    save([(DataPath(path.file, path.member and "a"), DATA[0, :2])])
    earlier, writer = content(path.file), written(path, DATA, CUBES, Storage(compression=compression))
    for size in (0, 700, 1500, *([5000] if name == "a.h5" else [])):
        with room_for(size), pytest.raises(Problem, match=f"cannot write .*{name}: File too large"):
            finish(writer)
        assert content(path.file) == earlier
        assert set(tmp_path.iterdir()) == {path.file, writer.partial.parent}
    finish(writer)
    assert np.array_equal(library_read(path)[0], DATA)


@pytest.mark.parametrize("name", ["a.npy", "a.zarr", "a.mrc", "a.nii", "a.tif", "a.h5"])
def test_a_disk_that_fills_while_boxes_are_written(tmp_path, name):
    with room_for(1400), pytest.raises(Problem, match=f"cannot write .*{name}: File too large"):
        written(DataPath(tmp_path / name), DATA, (5, 21, 19))


@pytest.mark.parametrize("number", [errno.EPERM, errno.EXDEV])
def test_where_there_are_no_links(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no links")

    monkeypatch.setattr(os, "link", refuse)
    writers = [written(DataPath(tmp_path / name), DATA, PLANES, partial=name) for name in ("a.npy", "a.zarr")]
    publish(writers, saving := Saving())
    saving.discard()
    finish(*writers)
    assert all(np.array_equal(read(writer.path), DATA) for writer in writers)


@pytest.mark.parametrize(
    ("name", "stranger"),
    [("a.zarr", "notes.txt"), ("a.zarr", "c/0/old/1"), ("a.ome.zarr", "0/a.csv"), ("a.ome.zarr", "x/1")],
)
def test_replacing_zarr_data_loses_no_other_file(tmp_path, name, stranger):
    save([(path := DataPath(tmp_path / name), DATA)])
    (path.file / ".DS_Store").touch()
    save([(path, DATA)])
    (file := path.file / stranger).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    with pytest.raises(Problem, match=f"{file.name} is no part of the Zarr data"):
        save([(path, DATA + 1)])
    assert file.read_text() == "mine"
    assert np.array_equal(read(path), DATA)
