"""Zarr, NIfTI, MRC, OME-TIFF and folders of slices, against their libraries and against the bytes themselves."""

import gzip
import json
import os
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from xml.etree import ElementTree

import h5py
import imagecodecs
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from pipeline import SpecWarning, formats
from pipeline.diagnostics import Problem
from pipeline.formats import Calibration, DataPath, StackReader, Storage, files_behind, probe, read, registry, slabs

VOLUME = np.random.default_rng(0).integers(0, 4000, (6, 10, 12)).astype(np.uint16)
MEASURED = Calibration((2.0, 0.3, 0.25), "um", "ZYX")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def at(text):
    return DataPath(*text.split("::"))


def save(text, array=VOLUME, calibration=Calibration(), compression=None):  # noqa: B008
    formats.save([(at(text), array)], storage={at(text): Storage(calibration, compression)})
    return at(text)


def refusal(action, *arguments, **options):
    with pytest.raises(Problem) as caught:
        action(*arguments, **options)
    return f"{caught.value.message}; {caught.value.help}"


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "name",
    ["a.zarr", "a.zarr::x/y", "a.ome.zarr", "a.nii", "a.nii.gz", "a.mrc", "a.ome.tif", "a.tif", "a.nxs", "a.he5"],
)
def test_values_spacing_and_slices_come_back_and_the_bytes_repeat(tmp_path, name):
    path = save(f"one/{name}", VOLUME, MEASURED)
    assert np.array_equal(read(path), VOLUME) and read(path).dtype == VOLUME.dtype
    assert probe(path).calibration.in_unit("um").spacing == MEASURED.spacing
    for axis in range(3):
        with closing(StackReader(path, axis)) as reader:
            for index in (3, 0):
                reader.read_into(index, out := np.empty(VOLUME.take(0, axis).shape, np.float32))
                assert np.array_equal(out, VOLUME.take(index, axis))
    box = np.s_[1:4, 2:9, 5:7]
    with closing(formats.open_array(path)) as opened:
        assert np.array_equal(opened.read(box), VOLUME[box])
    save(f"two/{name}", VOLUME, MEASURED)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert not probe(save(name)).calibration.spacing


def test_a_zarr_store_follows_the_specification(tmp_path):
    save("a.ome.zarr", VOLUME, MEASURED)
    (image,) = json.loads((tmp_path / "a.ome.zarr/zarr.json").read_text())["attributes"]["ome"]["multiscales"]
    assert image["axes"] == [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    assert image["datasets"] == [
        {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 0.3, 0.25]}]}
    ]
    assert json.loads((tmp_path / "a.ome.zarr/0/zarr.json").read_text())["dimension_names"] == ["z", "y", "x"]
    for compression, decode in (("zstd", imagecodecs.zstd_decode), ("deflate", gzip.decompress), ("none", bytes)):
        save("b.zarr", compression=compression)
        assert decode((tmp_path / "b.zarr/c/0/0/0").read_bytes()) == VOLUME.astype("<u2").tobytes()


def test_ome_zarr_gives_its_largest_level_with_both_scales():
    levels = [
        {"path": name, "coordinateTransformations": [{"type": "scale", "scale": [500, size, size]}]}
        for name, size in (("full", 0.5), ("half", 1))
    ]
    axes = [{"name": name, "unit": unit} for name, unit in zip("zyx", ["nanometer", *["micrometer"] * 2], strict=True)]
    image = {"axes": axes, "datasets": levels, "coordinateTransformations": [{"type": "scale", "scale": [2, 1, 1]}]}
    group = zarr.create_group("a.zarr", zarr_format=2, attributes={"multiscales": [image]})
    group.create_array("full", data=VOLUME)
    group.create_array("half", data=VOLUME[:, ::2, ::2])
    assert np.array_equal(read(at("a.zarr")), VOLUME)
    assert probe(at("a.zarr")).calibration == Calibration((1, 0.5, 0.5), "um", "ZYX")
    assert probe(at("a.zarr::half")).calibration.spacing == (1, 1, 1)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_member_of_a_store_is_replaced_alone(version):
    group = zarr.create_group("a.zarr", zarr_format=version)
    group.create_array("raw", data=VOLUME)
    assert np.array_equal(read(at("a.zarr")), VOLUME)
    group.create_array("out/x", data=VOLUME, chunks=(1, 5, 5))
    zarr.consolidate_metadata("a.zarr")
    save("a.zarr::out/x", VOLUME[0] / 2)
    group = zarr.open_group("a.zarr")
    assert np.array_equal(group["out/x"], VOLUME[0] / 2) and np.array_equal(group["raw"], VOLUME)
    assert os.listdir() == ["a.zarr"]
    assert "2 arrays" in refusal(read, at("a.zarr")) and '"raw"' in refusal(read, at("a.zarr::rav"))
    assert "a.zarr::raw" in refusal(read, at("a.zarr/raw"))


def test_only_an_array_or_an_image_is_replaced(tmp_path):
    (tmp_path / "thesis.zarr").mkdir()
    (tmp_path / "thesis.zarr/chapter.tex").write_text("mine")
    (tmp_path / "file.zarr").write_text("mine")
    save("group.zarr::raw")
    save("image.ome.zarr")
    before = contents(tmp_path)
    for name, cause in {
        "thesis.zarr": "not a Zarr store",
        "thesis.zarr::x": "not a Zarr store",
        "file.zarr": "not a Zarr store",
        "group.zarr": "members would be lost",
        "group.zarr::raw/x": "is an array",
        "image.ome.zarr::0": "a level of an image",
        "group.zarr::../thesis.zarr": "not a member",
    }.items():
        assert cause in refusal(save, name) and cause in refusal(formats.check_destination, at(name))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_store_appears_only_when_every_output_is_whole(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr("pipeline.support.folders._exchanged", lambda *names: False)
    save("a.zarr")
    before = contents(tmp_path)
    outputs = [(at("a.zarr"), VOLUME + 1), (at("b.zarr"), VOLUME), (at("c.png"), np.full((2, 2), -1))]
    refusal(formats.save, outputs)
    assert contents(tmp_path) == before and os.listdir() == ["a.zarr"]
    formats.save(outputs[:1])
    assert np.array_equal(zarr.open_array("a.zarr"), VOLUME + 1) and os.listdir() == ["a.zarr"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compressors": None},
        {"compressors": zarr.codecs.BloscCodec()},
        {"compressors": zarr.codecs.GzipCodec()},
        {"shards": (6, 10, 12)},
        {"zarr_format": 2, "compressors": {"id": "blosc"}},
        {"zarr_format": 2, "compressors": {"id": "zlib"}},
    ],
)
def test_a_damaged_chunk_is_an_error_and_an_absent_one_the_fill_value(tmp_path, options):
    zarr.create_array("a.zarr", data=VOLUME, chunks=(3, 10, 12), fill_value=7, **options)
    assert np.array_equal(read(at("a.zarr")), VOLUME)
    chunk = tmp_path / "a.zarr" / ("0.0.0" if "zarr_format" in options else "c/0/0/0")
    assert chunk in files_behind(at("a.zarr"))
    whole = chunk.read_bytes()
    for length in (len(whole) - 2, len(whole) // 2, 3, 0):
        chunk.write_bytes(whole[:length])
        assert "a.zarr" in refusal(read, at("a.zarr"))
    chunk.unlink()
    assert (read(at("a.zarr"))[:3] == 7).all()
    chunk.symlink_to("not fetched")
    assert "link to nothing" in refusal(read, at("a.zarr"))


def test_with_no_fill_value_every_chunk_must_be_there_and_none_is_a_pickle(tmp_path):
    zarr.create_array("a.zarr", data=VOLUME, chunks=(3, 10, 12), fill_value=None, zarr_format=2)
    assert np.array_equal(read(at("a.zarr")), VOLUME)
    (tmp_path / "a.zarr/1.0.0").unlink()
    assert "1.0.0 is missing" in refusal(read, at("a.zarr"))
    described = tmp_path / "a.zarr/.zarray"
    described.write_text(json.dumps(json.loads(described.read_text()) | {"compressor": {"id": "pickle"}}))
    assert "pickle" in refusal(probe, at("a.zarr"))


def test_nifti_is_scaled_and_keeps_its_place_in_the_scanner(tmp_path):
    affine = np.array([[0, -0.5, 0, 10], [2, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(VOLUME.astype(np.int16), affine)
    image.header.set_slope_inter(0.5, -100)
    image.header.set_xyzt_units("mm")
    image.set_qform(affine, 1)
    image.to_filename("a.nii.gz")
    header = probe(at("a.nii.gz"))
    assert np.array_equal(read(at("a.nii.gz")), VOLUME * 0.5 - 100) and header.dtype == read(at("a.nii.gz")).dtype
    save("b.nii", VOLUME > 9, header.calibration)
    mask = nibabel.load("b.nii")
    assert np.array_equal(mask.affine, affine) and np.allclose(mask.get_qform(), affine, atol=1e-6)
    content = (tmp_path / "b.nii").read_bytes()
    assert struct.unpack_from("<4h", content, 40) == (3, 6, 10, 12) and content[123] == 2  # millimetres
    assert struct.unpack_from("<3f", content, 80) == (2, 0.5, 3) and content[352:] == (VOLUME > 9).tobytes("F")


def test_mrc_has_its_sizes_in_angstroms_and_keeps_its_origin(tmp_path):
    with mrcfile.new("a.mrc", VOLUME.astype(">f4")) as file:
        file.voxel_size, file.header.origin = (1.1, 1.2, 5), (3, 4, 5)
        file.set_extended_header(np.zeros(80, "V1"))
    calibration = probe(at("a.mrc")).calibration
    assert np.array_equal(read(at("a.mrc")), VOLUME) and calibration.spacing == (5, 1.2, 1.1)
    save("b.mrc", VOLUME, calibration)
    with mrcfile.open("b.mrc") as file:
        assert file.header.origin.item() == (3, 4, 5) and file.validate(sys.stderr)
    content = save("c.mrc", VOLUME, MEASURED).file.read_bytes()
    assert struct.unpack_from("<3f", content, 40) == (12 * 2500, 10 * 3000, 6 * 20000)
    assert content[1024:] == VOLUME.tobytes() and "float32" in refusal(save, "d.mrc", VOLUME / 2)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mrc"])
def test_a_file_that_is_cut_short_is_refused(name):
    file = save(name).file
    whole = file.read_bytes()
    for length in (len(whole) - 2, 100, 0):
        file.write_bytes(whole[:length])
        assert name in refusal(read, at(name))


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setattr(registry, "_met", {})
    monkeypatch.setitem(sys.modules, "zarr", None)
    monkeypatch.delitem(sys.modules, "pipeline.formats.volumes.zarr_store", raising=False)
    assert "volumes extra" in refusal(probe, at("a.zarr"))


@pytest.mark.parametrize("compression", [None, "zstd", "deflate"])
def test_ome_tiff_describes_its_pages(compression):
    array = np.stack([VOLUME, VOLUME + 1], axis=1)
    save("a.ome.tif", array, Calibration((2, None, 0.3, 0.25), "nm", "ZCYX"), compression)
    with Image.open("a.ome.tif") as picture:
        pixels = ElementTree.fromstring(picture.tag_v2[270]).find("{*}Image/{*}Pixels").attrib
        assert picture.n_frames == 12 and picture.tag_v2[259] == {None: 1, "deflate": 8, "zstd": 50000}[compression]
    assert pixels["DimensionOrder"] == "XYCZT" and [pixels[f"Size{axis}"] for axis in "TZC"] == ["1", "6", "2"]
    assert [float(pixels[f"PhysicalSize{axis}"]) for axis in "ZYX"] == [2, 0.3, 0.25]
    assert pixels["PhysicalSizeXUnit"] == "nm" and np.array_equal(tifffile.imread("a.ome.tif"), array)
    assert probe(at("a.ome.tif")).calibration == Calibration((2, None, 0.3, 0.25), "nm", "ZCYX")


def test_what_a_format_cannot_hold_is_refused():
    assert "no such type" in refusal(save, "a.ome.tif", VOLUME.astype(np.int64))
    for name in ("a.ome.tif", "a.ome.zarr"):
        assert "YXT" in refusal(save, name, VOLUME, Calibration(axes="YXT"))
    assert "compression" in refusal(save, "a.npy", compression="zstd")
    assert "only one array" in refusal(save, "a.tif::1") and not os.listdir()


def test_imagej_gives_its_spacing_and_a_printers_resolution_is_none():
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "micron"}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(4, 1 / 0.3), metadata=metadata)
    assert probe(at("a.tif")).calibration == MEASURED
    Image.fromarray(VOLUME[0]).save("b.tif", dpi=(72, 72))
    assert not probe(at("b.tif")).calibration


@pytest.mark.parametrize("ome", [True, False])
@pytest.mark.filterwarnings("ignore:.*series that differ")
def test_a_series_is_picked_by_its_number(ome):
    series = [VOLUME, VOLUME[:5, :8].astype(np.float32), VOLUME + 1]
    with tifffile.TiffWriter("a.tif", ome=ome) as file:
        for number, array in enumerate(series, 1):
            file.write(array, metadata={"axes": "ZYX", "PhysicalSizeX": number})
    for number, array in enumerate(series):
        assert np.array_equal(read(at(f"a.tif::{number}")), array)
    assert "from 0 to 2" in refusal(read, at("a.tif::3")) and "numbered" in refusal(read, at("a.tif::x"))
    if ome:
        assert np.array_equal(read(at("a.tif")), VOLUME) and probe(at("a.tif::1")).calibration.spacing[2] == 2


@pytest.mark.parametrize("bits", [2, 8])
def test_a_palette_picture_gives_its_indices(bits):
    labels = (VOLUME[0] % 4).astype(np.uint8)
    picture = Image.fromarray(labels)
    picture.putpalette([9, 9, 0, 200, 0, 0, 0, 200, 0, 9, 9, 0])
    picture.save("a.png", bits=bits, transparency=0)
    assert np.array_equal(read(at("a.png::indices")), labels) and probe(at("a.png")).shape == (10, 12, 4)
    save("grey.png", labels)
    assert "no palette" in refusal(read, at("grey.png::indices"))


def test_a_wildcard_stacks_files_in_natural_order(tmp_path):
    for number, plane in zip((1, 3, 9, 10, 20, 100), VOLUME, strict=True):
        save(f"[a]/z{number}.tif", plane, MEASURED.without(0, 3))
    (tmp_path / "[a]/._z1.tif").write_text("a Mac's twin")
    path = at("[a]/*.tif")
    formats.read_into(path, out := np.empty(VOLUME.shape, np.float32))
    assert np.array_equal(out, VOLUME) and np.array_equal(read(path), VOLUME) and len(files_behind(path)) == 6
    assert probe(path).calibration == Calibration((None, 0.3, 0.25), "um", "QYX")
    with closing(StackReader(path, 2)) as reader:
        reader.read_into(4, column := np.empty((6, 10), np.uint16))
    assert np.array_equal(column, VOLUME[..., 4])
    save("[a]/z9.tif", VOLUME[2], Calibration((1, 1), "um"))
    assert not probe(path).calibration.spacing
    save("[a]/z9.tif", VOLUME[2].astype(np.uint8))
    assert "z9.tif holds uint8" in refusal(read, path) and "no file matches" in refusal(read, at("[a]/*.png"))
    save("[a]/*.tif", VOLUME[0])
    assert np.array_equal(read(path), VOLUME[0])


def test_a_gap_in_the_numbers_of_slices_is_noted():
    for number in (8, 9, 10, 12, 13):
        save(f"run2_z{number}.npy", VOLUME[0])
    with pytest.warns(SpecWarning, match="skip from run2_z10.npy to run2_z12.npy"):
        assert probe(at("*.npy")).shape == (5, 10, 12)


def test_an_hdf5_member_keeps_its_compression_unless_that_loses_values():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("gzip", data=VOLUME, compression=9, shuffle=True, fletcher32=True, chunks=(2, 5, 12))
        file.create_dataset("lzf", data=VOLUME, compression="lzf")
        file.create_dataset("rounded", data=VOLUME / 7, scaleoffset=1)
    arrays = {"gzip": VOLUME[:, :4] + 1, "lzf": VOLUME[0] / 3, "rounded": VOLUME / 9}
    formats.save([(at(f"a.h5::{name}"), array) for name, array in arrays.items()])
    save("a.h5::new", compression="deflate")
    with h5py.File("a.h5") as file:
        assert all(np.array_equal(file[name], array) for name, array in (arrays | {"new": VOLUME}).items())
        kept = file["gzip"]
        assert (kept.compression_opts, kept.shuffle, kept.fletcher32, kept.chunks) == (9, True, True, (2, 4, 12))
        assert [file[name].compression for name in ("lzf", "rounded", "new")] == ["lzf", "gzip", "gzip"]
    assert formats.plain_extent(save("a.h5::gzip", compression="none"), VOLUME.dtype, VOLUME.shape)


@pytest.mark.parametrize(("largest", "depths"), [(1 << 20, [4, 2]), (3 * 240, [3, 1, 2])])
def test_each_chunk_is_decoded_once_for_all_its_slices(monkeypatch, largest, depths):
    from pipeline.formats import hdf5

    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=VOLUME, compression="gzip", chunks=(4, 5, 6))
    boxes, read_box = [], hdf5._Opened.read
    monkeypatch.setattr(hdf5._Opened, "read", lambda self, box: boxes.append(box[0]) or read_box(self, box))
    monkeypatch.setattr(slabs, "LARGEST_SLAB_BYTES", largest)
    out = np.empty_like(VOLUME)
    with closing(StackReader(at("a.h5"))) as reader, ThreadPoolExecutor(2) as pool:
        list(pool.map(reader.read_into, range(6), out))
    assert np.array_equal(out, VOLUME) and [box.stop - box.start for box in sorted(boxes, key=str)] == depths
