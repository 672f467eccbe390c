from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import h5py
import numpy as np
import pytest
import tifffile

from pipeline.batch.files.stacks import partial_path, publish
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, StackReader, StackWriter, read, save

STACK = np.random.default_rng(0).integers(0, 60000, (6, 20, 30), np.uint16)


def write_chunked(file):
    with h5py.File(file, "w") as opened:
        opened.create_dataset("frames", data=STACK, chunks=(2, 10, 10), compression="gzip")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda file: np.save(file, STACK)),
        ("a.npy", lambda file: np.save(file, np.asfortranarray(STACK))),
        ("a.tif", lambda file: tifffile.imwrite(file, STACK, byteorder=">")),
        ("a.tif", lambda file: tifffile.imwrite(file, STACK, compression="zlib", rowsperstrip=4)),
        ("a.tif", lambda file: tifffile.imwrite(file, STACK, volumetric=True, tile=(2, 16, 16))),
        ("a.h5", write_chunked),
        ("a.npz", lambda file: np.savez(file, STACK)),
    ],
)
def test_slices_are_read_from_several_threads(tmp_path, name, write):
    write(tmp_path / name)
    out = np.zeros(STACK.shape, np.float32)
    with closing(StackReader(DataPath(tmp_path / name))) as reader, ThreadPoolExecutor(3) as pool:
        assert reader.header.shape == STACK.shape
        list(pool.map(reader.read_into, range(6), out))
        with pytest.raises(Problem, match=r"slice 2 of .* at index \[0, 0\]"):
            reader.read_into(2, np.empty((20, 30), np.uint8))
    np.testing.assert_array_equal(out, STACK)


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.h5::/entry/data"])
@pytest.mark.parametrize("stack", [STACK, STACK > 30000, STACK[:, 0, 0]])
def test_a_resumed_stack_equals_an_unbroken_one(tmp_path, name, stack):
    path = DataPath.parse(f"out/{name}", tmp_path)
    partial = partial_path(path)
    with closing(StackWriter(path, stack.dtype, stack.shape, partial, resume=True)) as writer:
        assert not writer.resumed
        for index in (4, 0):
            writer.write(index, np.asarray(stack[index]))
        writer.flush()
    assert not path.file.exists()
    with pytest.raises(Problem, match="is not the start of"):
        StackWriter(path, np.dtype("f4"), stack.shape, partial, resume=True)
    writer = StackWriter(path, stack.dtype, stack.shape, partial, resume=True)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda index: writer.write(index, np.asarray(stack[index])), (5, 1, 3, 2)))
    writer.close()
    publish(path, ())
    np.testing.assert_array_equal(read(path), stack)
    assert list(path.file.parent.iterdir()) == [path.file]


def test_two_stacks_join_the_members_of_an_hdf5_file(tmp_path):
    old, *new = (DataPath(tmp_path / "a.h5", name) for name in ("old", "entry/first", "entry/second"))
    save([(old, STACK[:1])])
    writers = [StackWriter(path, STACK.dtype, (1, 20, 30), partial_path(path), False) for path in new]
    for writer in writers:
        writer.write(0, STACK[0])
        writer.close()
        publish(writer.path, ())
    for path in (old, *new):
        np.testing.assert_array_equal(read(path), STACK[:1])


def test_a_slice_of_another_shape_is_refused(tmp_path):
    writer = StackWriter(DataPath(tmp_path / "a.npy"), STACK.dtype, STACK.shape, tmp_path / "partial", False)
    with closing(writer), pytest.raises(Problem, match=r"has shape \[30, 20\], not \[20, 30\]"):
        writer.write(0, STACK[0].T)
