"""A template must give what the ordinary reader and writer would, or nothing."""

import os

import numpy as np
import pytest
import tifffile

from pipeline import formats
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Saving, TemplateReader, WrittenTemplates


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


@pytest.mark.parametrize(("extension", "write"), [("npy", np.save), ("tif", tifffile.imwrite)])
def test_files_of_one_size_are_not_taken_for_each_other(tmp_path, extension, write):
    reader, base = TemplateReader(), np.arange(48, dtype=np.uint16).reshape(6, 8)
    for number, array in enumerate([base, base + 1, base.reshape(8, 6), base.astype(np.int16) - 9, base + 2]):
        write(file := tmp_path / f"{number}.{extension}", array)
        header, found = reader.read(DataPath(file))
        assert header == formats.probe(DataPath(file))
        np.testing.assert_array_equal(found, array, strict=True)


def test_what_is_unusual_is_left_to_the_ordinary_reader(tmp_path):
    array = np.arange(48, dtype=np.uint16).reshape(6, 8)
    np.save(tmp_path / "sound.npy", array)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(array))
    np.save(tmp_path / "large.npy", np.zeros(1 << 20, np.uint8))
    tifffile.imwrite(tmp_path / "packed.tif", array, compression="zlib")
    (tmp_path / "short.npy").write_bytes((tmp_path / "sound.npy").read_bytes()[:-2])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "folder.npy").mkdir()
    os.mkfifo(tmp_path / "pipe.npy")
    reader = TemplateReader()
    assert reader.read(DataPath(tmp_path / "sound.npy"))
    names = ["fortran.npy", "large.npy", "packed.tif", "short.npy", "empty.npy", "folder.npy", "pipe.npy", "gone.npy"]
    assert [name for name in names if reader.read(DataPath(tmp_path / name))] == []
