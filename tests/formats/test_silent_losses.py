"""Files from which data could go missing without a word."""

import h5py
import numpy as np
import pytest
import tifffile

from pipeline import formats
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Saving


def table(folder, text):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return formats.read(DataPath(folder / "t.csv")).tolist()


@pytest.mark.parametrize("cell", ["#SPILL!", "#CALC!", "########", "#WERT!", "#NV", "#N/D", "#¡VALOR!", "#ЗНАЧ!"])
@pytest.mark.parametrize(("text", "line"), [("x;y\n1;2\n{};3\n4;5\n", 3), ("x,y\n{},3\n4,5\n", 2)])
def test_a_spreadsheets_error_is_no_comment(tmp_path, cell, text, line):
    with pytest.raises(Problem, match=f"line {line}: column 1"):
        table(tmp_path, text.format(cell))


@pytest.mark.parametrize("comment", ["########", "#TODO! check these", "# NOTE!", "#why?", "#NVIDIA", "#1,2", "#X,Y"])
def test_a_comment_is_still_a_comment(tmp_path, comment):
    assert table(tmp_path, f"x,y\n1,2\n{comment}\n4,5\n") == [[1, 2], [4, 5]]


@pytest.mark.parametrize("cell", ["<0.1", "$5", "(5)", "Err:502", "TRUE", "#SPILL!"])
def test_a_damaged_first_value_is_no_unit(tmp_path, cell):
    with pytest.raises(Problem, match="line 2"):
        table(tmp_path, f"x\n{cell}\n0.5\n")
    assert table(tmp_path, "x\n(mm)\n0.5\n") == [0.5]


def test_spaces_between_thousands(tmp_path):
    with pytest.raises(Problem, match="thousands"):
        table(tmp_path, "count\n1 234\n12 500\n")
    assert table(tmp_path, "x y\n1 234\n12 500\n") == [[1, 234], [12, 500]]


@pytest.mark.parametrize("name", ["all.h5", "all.npz"])
@pytest.mark.parametrize("earlier", [[], ["old"]])
def test_a_member_that_another_run_adds_meanwhile_is_kept(tmp_path, name, earlier):
    def member(key):
        return DataPath(tmp_path / name, key), np.full(2, len(key))

    formats.save([member(key) for key in earlier])
    saving = Saving()
    saving.write([member("ours"), member("ours too")], {})
    formats.save([member("theirs")])
    saving.flush()
    saving.rename()
    saving.discard()
    for key in [*earlier, "ours", "ours too", "theirs"]:
        np.testing.assert_array_equal(formats.read(member(key)[0]), member(key)[1])
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("member", ["virtual", "linked"])
def test_data_in_another_hdf5_file_must_be_there(tmp_path, member):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["d"] = [3, 4]
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource("part.h5", "d", (2,))
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file["linked"] = h5py.ExternalLink("part.h5", "d")
    path = DataPath(tmp_path / "master.h5", member)
    assert formats.read(path).tolist() == [3, 4]
    (tmp_path / "part.h5").unlink()
    with pytest.raises(Problem, match=r"part\.h5.* is missing"):
        formats.read(path)


@pytest.mark.parametrize("images", [[[0], [1], [2]], [[0, 1, 2]]], ids=["a position a file", "a plane a file"])
def test_a_file_of_an_ome_set_gives_its_own_pages(tmp_path, images):
    planes = np.random.default_rng(0).integers(0, 60_000, (3, 5, 6), np.uint16)
    described = "".join(
        f'<Image ID="Image:{number}"><Pixels ID="Pixels:{number}" DimensionOrder="XYZCT" Type="uint16" SizeX="6" '
        f'SizeY="5" SizeZ="{len(files)}" SizeC="1" SizeT="1"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>'
        + "".join(
            f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{file}.ome.tif">urn:uuid:{file}</UUID>'
            "</TiffData>"
            for z, file in enumerate(files)
        )
        + "</Pixels></Image>"
        for number, files in enumerate(images)
    )
    for number, plane in enumerate(planes):
        text = f'<?xml version="1.0"?><OME UUID="urn:uuid:{number}">{described}</OME>'
        tifffile.imwrite(tmp_path / f"{number}.ome.tif", plane, description=text, metadata=None)
    for number, plane in enumerate(planes):
        file = tmp_path / f"{number}.ome.tif"
        np.testing.assert_array_equal(formats.read(DataPath(file)), plane, strict=True)
        file.unlink()
