"""A template must give what the ordinary reader and writer would, or nothing."""

import os

import numpy as np
import pytest
import tifffile

from pipeline import formats
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Saving, TemplateReader, WrittenTemplates
from pipeline.formats.registry import format_of
from pipeline.support import files


def save_with(templates, file, array):
    saving = Saving(templates)
    try:
        saving.write([(DataPath(file), array)], {})
        saving.flush()
        saving.rename()
    finally:
        saving.discard()


@pytest.mark.parametrize("extension", ["npy", "bin", "pgm", "tif", "png", "npz", "csv"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "bool"])
def test_later_files_are_written_as_the_first_would_be(tmp_path, extension, dtype):
    templates, random = WrittenTemplates(), np.random.default_rng(0)
    for number, shape in enumerate([(4, 6), (4, 6), (6, 4), (4, 6)]):
        array = random.integers(0, 2 if dtype == "bool" else 9 ** (number + 2), shape).astype(dtype)
        save_with(templates, tmp_path / f"quick.{extension}", array)
        formats.save([(DataPath(tmp_path / f"usual.{extension}"), array)])
        assert (tmp_path / f"quick.{extension}").read_bytes() == (tmp_path / f"usual.{extension}").read_bytes()


@pytest.mark.parametrize(
    ("extension", "dtype", "shape"),
    [
        ("npy", "float32", (300, 400)),
        ("npy", "float64", ()),
        ("npy", "int32", (0, 3)),
        ("pgm", "uint16", (400, 400)),
        ("tif", "uint16", (400, 400)),
        ("tif", "uint8", (400, 400, 3)),
        ("tif", "float32", (5, 150, 160)),
        ("tif", "int16", (200_000,)),
    ],
)
def test_arrays_of_any_size_are_laid_out_once(tmp_path, monkeypatch, extension, dtype, shape):
    monkeypatch.setattr(files, "LONGEST_WRITE", 99_999)
    first, second = np.random.default_rng(0).uniform(0, 250, (2, *shape)).astype(dtype)
    first, second = np.asarray(first), np.array(second, order="F")
    templates, usual = WrittenTemplates(), DataPath(tmp_path / f"usual.{extension}")
    formats.save([(usual, second)])
    save_with(templates, tmp_path / f"first.{extension}", first)
    monkeypatch.setattr(format_of(usual), "write", None)
    save_with(templates, tmp_path / f"quick.{extension}", second)
    assert (tmp_path / f"quick.{extension}").read_bytes() == usual.file.read_bytes()


@pytest.mark.parametrize("byteorder", "<>")
def test_large_files_that_are_alike_are_parsed_once(tmp_path, monkeypatch, byteorder):
    array, path = np.random.default_rng(0).integers(0, 60_000, (400, 500), np.uint16), DataPath(tmp_path / "a.tif")
    tifffile.imwrite(path.file, array, byteorder=byteorder)
    tifffile.imwrite(tmp_path / "first.tif", ~array, byteorder=byteorder)
    reader = TemplateReader()
    reader.read(DataPath(tmp_path / "first.tif"))
    monkeypatch.setattr(tifffile, "TiffFile", None)
    header, extent = reader.read(path)
    assert (header.dtype, header.shape) == (array.dtype, array.shape)
    formats.read_into(path, found := np.empty(array.shape, np.float32), extent)
    np.testing.assert_array_equal(found, array)
    os.truncate(path.file, 300_000)
    with pytest.raises(Problem, match="truncated"):
        formats.read_into(path, found, extent)


def test_a_template_keeps_links_and_permissions(tmp_path):
    templates = WrittenTemplates()
    save_with(templates, tmp_path / "a.npy", np.zeros(3))
    (tmp_path / "a.npy").chmod(0o640)
    (tmp_path / "link.npy").symlink_to("a.npy")
    (tmp_path / "nowhere.npy").symlink_to(os.devnull)
    save_with(templates, tmp_path / "link.npy", np.ones(3))
    save_with(templates, tmp_path / "nowhere.npy", np.ones(3))
    assert np.load(tmp_path / "a.npy").tolist() == [1, 1, 1]
    assert (tmp_path / "a.npy").stat().st_mode & 0o777 == 0o640
    assert [(tmp_path / name).is_symlink() for name in ("link.npy", "nowhere.npy")] == [True, True]
    with pytest.raises(Problem, match=r"a\.npy is a file, not a folder"):
        save_with(templates, tmp_path / "a.npy/b.npy", np.ones(3))


@pytest.mark.parametrize("side", [6, 600])
@pytest.mark.parametrize(("extension", "write"), [("npy", np.save), ("tif", tifffile.imwrite)])
def test_files_of_one_size_are_not_taken_for_each_other(tmp_path, extension, write, side):
    reader, base = TemplateReader(), np.random.default_rng(0).integers(0, 999, (side, side + 2), np.uint16)
    for number, array in enumerate([base, base + 1, base.T.copy(), base.astype(np.int16) - 9, base + 2]):
        write(file := tmp_path / f"{number}.{extension}", array)
        header, found = reader.read(DataPath(file))
        assert header == formats.probe(DataPath(file))
        if isinstance(extent := found, formats.Extent):
            formats.read_into(DataPath(file), found := np.empty(header.shape, header.dtype), extent)
        np.testing.assert_array_equal(found, array, strict=True)


def test_what_is_unusual_is_left_to_the_ordinary_reader(tmp_path):
    array = np.arange(48, dtype=np.uint16).reshape(6, 8)
    np.save(tmp_path / "sound.npy", array)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(array))
    np.save(tmp_path / "large.npy", np.zeros((1000, 1000), np.uint8, order="F"))
    tifffile.imwrite(tmp_path / "packed.tif", array, compression="zlib")
    (tmp_path / "short.npy").write_bytes((tmp_path / "sound.npy").read_bytes()[:-2])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "folder.npy").mkdir()
    os.mkfifo(tmp_path / "pipe.npy")
    reader = TemplateReader()
    assert reader.read(DataPath(tmp_path / "sound.npy"))
    names = ["fortran.npy", "large.npy", "packed.tif", "short.npy", "empty.npy", "folder.npy", "pipe.npy", "gone.npy"]
    assert [name for name in names if reader.read(DataPath(tmp_path / name))] == []
