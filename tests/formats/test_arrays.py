import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from pipeline.diagnostics import Problem
from pipeline.formats import (
    DataPath,
    Header,
    check_shape,
    check_storable,
    known_format,
    plain_extent,
    probe,
    read,
    read_into,
    save,
)

GRID = np.arange(12, dtype=np.uint16).reshape(4, 3)
PADDED = np.dtype({"names": ["flag", "at"], "formats": ["u1", ("f4", 3)], "offsets": [0, 16], "itemsize": 32})
UNION = np.dtype({"names": ["bits", "value"], "formats": ["u4", "f4"], "offsets": [0, 0]})


def refusal(function, *arguments):
    with pytest.raises(Problem) as caught:
        function(*arguments)
    return caught.value


def test_paths():
    path = DataPath.parse(r"data\scan 1.h5::/entry/data", Path("/specs"))
    assert path == DataPath(Path("/specs/data/scan 1.h5"), "/entry/data")
    assert str(path) == "/specs/data/scan 1.h5::/entry/data"
    assert refusal(known_format, DataPath(Path("a.tifff"))).help == 'did you mean ".tiff"?'
    assert refusal(known_format, DataPath(Path("a.npy"), "x")).code == "file-format"


def test_a_missing_input_suggests_its_neighbour(tmp_path):
    (tmp_path / "photo.png").touch()
    problem = refusal(probe, DataPath(tmp_path / "foto.png"))
    assert (problem.code, problem.help) == ("input-missing", 'did you mean "photo.png"?')


def test_only_axes_of_length_one_may_differ():
    check_shape(DataPath(Path("a.npy")), (1, 4, 3), (4, 3, 1))
    for wanted in ((3, 4), (12,)):
        assert refusal(check_shape, DataPath(Path("a.npy")), (4, 3), wanted).code == "input-shape"


@pytest.mark.parametrize("extension", ["npy", "npz", "bin", "csv", "tsv", "txt", "tif", "h5"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", ">f8"])
def test_round_trip_into_padded_vectors(tmp_path, extension, dtype):
    path, array = DataPath(tmp_path / f"a.{extension}"), np.asfortranarray(GRID.astype(dtype))
    save([(path, array)])
    stored = np.zeros((4, 4), array.dtype.newbyteorder("="))
    read_into(path, stored[:, :3])
    np.testing.assert_array_equal(stored, np.pad(array, ((0, 0), (0, 1))))


@pytest.mark.parametrize("extension", ["npy", "npz", "bin", "csv", "h5"])
@pytest.mark.parametrize("dtype", [np.float32, PADDED, UNION])
@pytest.mark.parametrize("shape", [(), (0,), (2,)])
def test_structs_and_empty_arrays_round_trip(tmp_path, extension, dtype, shape):
    path, array, out = DataPath(tmp_path / f"a.{extension}"), np.ones(shape, dtype), np.zeros(shape, dtype)
    save([(path, array)])
    read_into(path, out)
    np.testing.assert_array_equal(out, array)


@pytest.mark.parametrize("shape", [(5,), (1, 1), (3, 4, 5), (4, 5, 1), (4, 5, 2), (4, 5, 4), (2, 1, 5, 3)])
@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_tiff_keeps_any_shape(tmp_path, shape, dtype):
    path, array = DataPath(tmp_path / "a.tif"), np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    save([(path, array)])
    np.testing.assert_array_equal(read(path), array, strict=True)


@pytest.mark.parametrize("extension", ["npy", "npz", "bin", "h5"])
def test_bytes_do_not_depend_on_padding(tmp_path, extension):
    paths = [DataPath(tmp_path / f"{stray}.{extension}") for stray in (0, 255)]
    for path in paths:
        records = np.full(64, int(path.file.stem), np.uint8).view(PADDED)
        records["flag"], records["at"] = 1, 2
        save([(path, records)])
    assert paths[0].file.read_bytes() == paths[1].file.read_bytes()


@pytest.mark.parametrize("array", [GRID.astype(">u2"), np.asfortranarray(GRID)])
@pytest.mark.parametrize(("name", "write"), [("a.npy", np.save), ("a.npz", np.savez_compressed)])
def test_byte_order_and_fortran_order_make_no_difference(tmp_path, array, name, write):
    path, out = DataPath(tmp_path / name), np.empty((4, 3), np.float32)
    write(path.file, array)
    read_into(path, out)
    assert probe(path) == Header(GRID.dtype, GRID.shape)
    assert (out.tolist(), read(path).tobytes()) == (GRID.tolist(), GRID.tobytes())
    assert plain_extent(path, GRID.dtype, GRID.shape) is None


@pytest.mark.parametrize("extension", ["npy", "raw", "tif", "h5"])
def test_plain_extent_points_at_the_elements(tmp_path, extension):
    path = DataPath(tmp_path / f"a.{extension}")
    save([(path, GRID)])
    offset = plain_extent(path, GRID.dtype, GRID.shape)
    assert path.file.read_bytes()[offset : offset + GRID.nbytes] == GRID.tobytes()
    assert extension == "raw" or plain_extent(path, np.dtype("int16"), GRID.shape) is None


def test_a_bad_value_beyond_the_first_block_has_its_own_index(tmp_path):
    data = np.zeros((600, 1000))
    data[599, 7] = 0.5
    np.save(tmp_path / "a.npy", data)
    problem = refusal(read_into, DataPath(tmp_path / "a.npy"), np.empty(data.shape, np.int32))
    assert "0.5 at index [599, 7]" in problem.message


def test_raw_files_hold_exactly_the_elements(tmp_path):
    path = DataPath(tmp_path / "a.raw")
    path.file.write_bytes(b"\0\1\2")
    assert probe(path) is None
    assert refusal(read_into, path, np.empty(2, np.uint8)).code == "input-shape"
    assert refusal(read_into, path, np.empty(3, bool)).code == "input-value"


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", np.array([{}]))
    (tmp_path / "b.npy").write_bytes(pickle.dumps(GRID))
    for file in tmp_path.iterdir():
        assert "pickle" in refusal(read, DataPath(file)).message.removeprefix(f"cannot read {file}")


@pytest.mark.parametrize("extension", ["npy", "npz", "png", "jpg", "pgm", "tif", "h5"])
@pytest.mark.parametrize("kept", [0, 0.004, 0.7])
def test_a_truncated_file_names_itself(tmp_path, extension, kept):
    path = DataPath(tmp_path / f"a.{extension}")
    save([(path, np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8))])
    path.file.write_bytes(path.file.read_bytes()[: int(path.file.stat().st_size * kept)])
    problem = refusal(read, path)
    assert (problem.code, str(path) in problem.message) == ("input-format", True)


def test_a_header_that_claims_too_much_is_refused_by_probing(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**14,)})
    assert "800,000,000,000,128 bytes" in refusal(probe, DataPath(tmp_path / "a.npy")).message


@pytest.mark.parametrize("extension", ["npz", "h5"])
def test_members_share_a_file_and_others_are_kept(tmp_path, extension):
    first, second, typo = (DataPath(tmp_path / f"a.{extension}", name) for name in ("dark", "flat", "drak"))
    save([(first, GRID), (second, GRID + 1)])
    save([(second, GRID[0])])
    assert (read(first).tolist(), read(second).tolist()) == (GRID.tolist(), GRID[0].tolist())
    assert "dark" in refusal(probe, typo).help
    assert "2 arrays" in refusal(probe, DataPath(first.file)).message
    first.file.write_text("something else")
    assert refusal(save, [(first, GRID)]).code == "output-write"


def test_hdf5_groups_attributes_and_links(tmp_path):
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        file["frames"] = GRID
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("entry/packed", data=GRID, compression="gzip", dtype=">i4")
        file["entry/linked"] = h5py.ExternalLink("frames.h5", "frames")
        file["entry"].attrs["title"] = "scan"
    save([(DataPath.parse("a.h5::/entry/new", tmp_path), GRID)])
    for name in ("packed", "linked", "new"):
        out = np.empty_like(GRID)
        read_into(DataPath.parse(f"a.h5::entry/{name}", tmp_path), out)
        np.testing.assert_array_equal(out, GRID)
    assert "it is a group" in refusal(save, [(DataPath.parse("a.h5::entry", tmp_path), GRID)]).message
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["entry"].attrs["title"] == "scan"


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("a.png", "f4", (2, 2)),
        ("a.png", "u1", (4,)),
        ("a.png", "u1", (0, 4)),
        ("a.jpg", "u1", (2, 2, 4)),
        ("a.pgm", "u1", (2, 2, 3)),
        ("a.csv", "f4", (2, 2, 2)),
        ("a.tif", PADDED, (2, 2)),
    ],
)
def test_what_a_format_cannot_hold(name, dtype, shape):
    assert refusal(check_storable, DataPath(Path(name)), np.dtype(dtype), shape).code == "output-format"


def test_one_failure_leaves_every_earlier_output_as_it_was(tmp_path):
    first = DataPath(tmp_path / "a.npy")
    save([(first, GRID)])
    refusal(save, [(first, GRID + 1), (DataPath(tmp_path / "b.png"), np.array([[-1]]))])
    assert "two outputs" in refusal(save, [(first, GRID), (first, GRID)]).message
    assert list(tmp_path.iterdir()) == [first.file]
    np.testing.assert_array_equal(np.load(first.file), GRID)


FULL_DISK = """
import pathlib, resource, sys
import numpy as np
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, save
assert not {"PIL", "tifffile", "h5py"} & set(sys.modules)
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
pixels = np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8)
for extension in sys.argv[2:]:
    try:
        save([(DataPath(pathlib.Path(sys.argv[1], f"a.{extension}")), pixels)])
    except Problem as problem:
        print(problem.code)
"""


def test_running_out_of_room_is_reported_and_leaves_nothing(tmp_path):
    extensions = ["npy", "npz", "bin", "csv", "png", "jpg", "pgm", "tif", "h5"]
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path, *extensions]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (["output-write"] * len(extensions), "")
    assert not list(tmp_path.iterdir())
