"""Boxes of files that the formats' own libraries wrote."""

import gzip
import tempfile
import zipfile
from contextlib import closing

import dask.array
import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from formats.boxes.boxing import check_boxes
from PIL import Image

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath
from pipeline.formats.boxes import array_boxes, check_by_boxes, open_boxes, opening, readers
from pipeline.formats.cutting import whole_box
from pipeline.formats.hdf5 import deflated
from pipeline.formats.tiff import regions

DATA = np.random.default_rng(0).integers(0, 200, (5, 37, 40)).astype("u2")
DATA[3, 20, 33] = 300


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(readers.Decoded, "piece_bytes", 4000)
    monkeypatch.setattr(regions, "_PLAIN_SEGMENT_BYTES", 800)
    monkeypatch.setattr(deflated, "LEAST_CHUNK_BYTES", 0)


def tiff(**options):
    return lambda file: tifffile.imwrite(file, DATA, **{"photometric": "minisblack"} | options)


def tiff_pages(file):
    with tifffile.TiffWriter(file, byteorder=">") as writer:
        for number, page in enumerate(DATA):
            writer.write(page, metadata=None, **([{}, {}, {"compression": "lzw"}, {}, {"tile": (16, 16)}][number]))


def hdf5(dtype="u2", **options):
    def write(file):
        with h5py.File(file, "w") as opened:
            opened.create_dataset("entry/data", data=DATA.astype(dtype), **options)

    return write


def nifti(file, slope=None):
    image = nibabel.Nifti1Image(DATA * 2 if slope else DATA, np.eye(4))
    image.header.set_slope_inter(slope, slope and 0)
    image.to_filename(file)


def slices(write):
    return lambda file: [write(str(file).replace("*", str(number + 8)), page) for number, page in enumerate(DATA)]


FILES = {
    "fortran.npy": (lambda file: np.save(file, np.asfortranarray(DATA)), DATA.shape),
    "a.npz::b": (lambda file: np.savez(file, a=DATA[0], b=DATA), None),
    "packed.npz": (lambda file: np.savez_compressed(file, np.asfortranarray(DATA)), DATA.shape),
    "plain.tif": (tiff(bigtiff=True), None),
    "strips.ome.tif": (tiff(compression="zlib", predictor=True, rowsperstrip=8), (1, 8, 40)),
    "tiles.tif": (tiff(compression="zstd", tile=(16, 32)), (1, 16, 32)),
    "deep.tif": (tiff(compression="zlib", tile=(2, 16, 16), volumetric=True), (2, 16, 16)),
    "separate.tif": (tiff(compression="lzw", planarconfig="separate", rowsperstrip=10), (1, 10, 40)),
    "samples.tif": (tiff(compression="lzw", planarconfig="contig", rowsperstrip=2), (2, 37, 40)),
    "pages.tif": (tiff_pages, (1, 10, 40)),
    "plain.nxs": (hdf5(), None),
    "chunks.h5": (hdf5(chunks=(2, 16, 9)), (2, 16, 9)),
    "gzip.h5": (hdf5(">i4", chunks=(2, 16, 19), compression="gzip", shuffle=True), (2, 16, 19)),
    "lzf.h5": (hdf5(chunks=(2, 16, 19), compression="lzf"), (2, 16, 19)),
    "a.zarr": (lambda file: zarr.create_array(file, data=DATA, chunks=(3, 20, 32)), (3, 20, 32)),
    "a.nii": (nifti, DATA.shape),
    "scaled.nii": (lambda file: nifti(file, 0.5), (5, 37, 22)),
    "a.nii.gz": (nifti, DATA.shape),
    "a.mrc": (lambda file: mrcfile.write(file, DATA), None),
    "z*.npy": (slices(np.save), None),
    "z*.tif": (slices(lambda name, page: tifffile.imwrite(name, page, tile=(16, 16))), (1, 16, 16)),
    "z*.png": (slices(lambda name, page: Image.fromarray(page).save(name)), (1, 37, 40)),
}


@pytest.mark.parametrize("name", FILES)
def test_any_box_of_any_format(tmp_path, name):
    path, (write, chunks) = DataPath.parse(name, tmp_path), FILES[name]
    write(path.file)
    assert check_by_boxes(path, is_output=False) is None
    with closing(open_boxes(path, np.dtype("f4"), (5, 1, 37, 40))) as reader:
        assert reader.chunks == (chunks and (chunks[0], 1, *chunks[1:]))
        check_boxes(reader, DATA[:, None].astype("f4"))
    with closing(open_boxes(path, DATA.dtype, (5, 40), index=7, axis=-2)) as reader:
        check_boxes(reader, DATA[:, 7], 1)
    place = r"z11.* at index \[20, 33\]" if "*" in name else r"at index \[3, 20, 33\]"
    with closing(open_boxes(path, np.dtype("u1"), DATA.shape)) as reader, pytest.raises(Problem, match=place):
        reader.read_into((slice(1, 5), slice(9, 37), slice(30, 40)), np.empty((4, 28, 10), "u1"))


def test_a_wrong_shape_or_slice_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    with pytest.raises(Problem, match=r"has shape \[5, 37, 40\], but \[5, 40, 37\]"):
        open_boxes(DataPath(tmp_path / "a.npy"), DATA.dtype, (5, 40, 37))
    with pytest.raises(Problem, match="has no slice 5"):
        open_boxes(DataPath(tmp_path / "a.npy"), DATA.dtype, (37, 40), 5)


def test_only_the_files_and_tiles_of_a_box_are_read(tmp_path):
    FILES["z*.npy"][0](tmp_path / "z*.npy")
    np.save(tmp_path / "z12.npy", DATA[4, :9])
    tiff(compression="zlib", tile=(16, 16))(tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        offsets = [*file.pages[4].dataoffsets, file.pages[1].dataoffsets[-1]]
    with open(tmp_path / "a.tif", "r+b") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(b"broken")
    for name, cause in [("z*.npy", "the slices differ: .*z12.npy"), ("a.tif", "a.tif: it is damaged")]:
        with closing(open_boxes(DataPath(tmp_path / name), DATA.dtype, DATA.shape)) as reader:
            reader.read_into(whole_box((4, 32, 40)), out := np.empty((4, 32, 40), "u2"))
            assert np.array_equal(out, DATA[:4, :32])
            with pytest.raises(Problem, match=cause):
                check_boxes(reader, DATA)


def test_jpeg_tiles_and_bits(tmp_path):
    colours = np.dstack([DATA[0], DATA[1], DATA[2]]).astype("u1")
    tifffile.imwrite(tmp_path / "jpeg.tif", colours, compression="jpeg", tile=(16, 16))
    tifffile.imwrite(tmp_path / "bits.tif", DATA[..., :37] > 99, photometric="minisblack", rowsperstrip=5)
    for file in tmp_path.iterdir():
        expected = tifffile.imread(file)
        with closing(open_boxes(DataPath(file), expected.dtype, expected.shape)) as reader:
            check_boxes(reader, expected, 8)


def test_an_hdf5_chunk_may_be_absent_or_unfiltered_but_not_damaged(tmp_path):
    expected = np.full((4, 6), 7, "u2")
    expected[:2] = np.arange(12).reshape(2, 6)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("a", (4, 6), "u2", chunks=(2, 3), compression="gzip", fillvalue=7)
        dataset[:2, :3] = expected[:2, :3]
        dataset.id.write_direct_chunk((0, 3), expected[:2, 3:].tobytes(), filter_mask=1)
    with closing(open_boxes(DataPath(tmp_path / "a.h5"), expected.dtype, (4, 6))) as reader:
        check_boxes(reader, expected)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        content = file["a"].id.read_direct_chunk((0, 0))[1]
        file["a"].id.write_direct_chunk((0, 0), content[:-1] + bytes([content[-1] ^ 1]))
    reader = open_boxes(DataPath(tmp_path / "a.h5"), expected.dtype, (4, 6))
    with closing(reader), pytest.raises(Problem, match="damaged"):
        check_boxes(reader, expected)


@pytest.mark.parametrize("name", ["a.npz", "a.nii.gz"])
def test_a_checksum_counts_for_any_box_and_nothing_unpacked_is_left(tmp_path, monkeypatch, name):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    data = np.tile(DATA, (40, 1, 1))
    if name == "a.npz":
        np.savez(tmp_path / name, data)
        assert zipfile.ZipFile(tmp_path / name).infolist()[0].compress_type == zipfile.ZIP_STORED
    else:
        (tmp_path / name).write_bytes(gzip.compress(nibabel.Nifti1Image(data, None).to_bytes(), 0))
    with closing(open_boxes(DataPath(tmp_path / name), data.dtype, data.shape)) as reader:
        check_boxes(reader, data, 0)
    content = bytearray((tmp_path / name).read_bytes())
    content[-1000] ^= 1
    (tmp_path / name).write_bytes(content)
    reader = open_boxes(DataPath(tmp_path / name), data.dtype, data.shape)
    with closing(reader), pytest.raises(Problem, match="CRC"):
        reader.read_into(whole_box((1, 1, 1)), np.empty((1, 1, 1), "u2"))
    assert not list(scratch.iterdir())


def test_pictures_and_tables_are_held_whole(tmp_path):
    Image.fromarray(DATA[0]).save(tmp_path / "a.png")
    np.savetxt(tmp_path / "a.csv", DATA[0].ravel(), "%d")
    for path in (DataPath(tmp_path / "a.png"), DataPath(tmp_path / "a.csv")):
        assert "held whole in host memory" in check_by_boxes(path, is_output=False)
        with closing(open_boxes(path, np.dtype("i4"), (37, 40))) as reader:
            check_boxes(reader, DATA[0].astype("i4"))
    with closing(open_boxes(DataPath(tmp_path / "a.png"), DATA.dtype, (37,), 3, 1)) as reader:
        check_boxes(reader, DATA[0, :, 3])


def test_a_callers_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "PIECE_BYTES", 1000)
    np.save(tmp_path / "a.npy", np.asfortranarray(DATA))
    np.save(tmp_path / "zeros.npy", np.zeros_like(DATA))
    changed = np.load(tmp_path / "zeros.npy", "c")
    changed[...] = DATA
    with h5py.File(tmp_path / "a.h5", "w") as file:
        arrays = [
            (DATA, None),
            (np.load(tmp_path / "a.npy", "r"), None),
            (changed[:], None),
            (file.create_dataset("a", data=DATA, chunks=(2, 9, 40)), (2, 9, 40, 1)),
            (zarr.create_array({}, data=DATA, chunks=(3, 20, 40)), (3, 20, 40, 1)),
            (dask.array.from_array(DATA, ((1, 4), 20, 40)), (4, 20, 40, 1)),
        ]
        for array, chunks in arrays:
            with closing(array_boxes(array, np.dtype("i4"), (*DATA.shape, 1), "a")) as reader:
                assert reader.chunks == chunks
                check_boxes(reader, DATA[..., None].astype("i4"), 2)
                with pytest.raises(Problem, match=r'the array for "a" has the value 300 at index \[3, 20, 33\]'):
                    reader.read_into(
                        (slice(3, 4), slice(9, 29), slice(30, 40), slice(0, 1)), np.empty((1, 20, 10, 1), "u1")
                    )
        reader = array_boxes(file["a"], DATA.dtype, DATA.shape, "a")
    with pytest.raises(Problem, match='cannot read the array for "a"'):
        check_boxes(reader, DATA)
    with pytest.raises(Problem, match="has shape"):
        array_boxes(DATA, DATA.dtype, (37, 5, 40), "a")
