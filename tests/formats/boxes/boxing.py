"""What the tests of files by region share."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from pipeline.formats import Saving, Storage
from pipeline.formats.boxes import BoxWriter, publish
from pipeline.formats.cutting import pieces, sizes_of, whole_box


def random_box(rng, shape):
    ends = [(0, size) if rng.random() < 0.4 else sorted(rng.integers(0, size + 1, 2).tolist()) for size in shape]
    return tuple(slice(*pair) for pair in ends)


def strided(shape, dtype):
    return np.zeros([size + 1 for size in shape], dtype)[(*whole_box(shape), ...)]


def finish(*writers, small=()):
    saving = Saving()
    try:
        saving.write(small, {})
        publish(writers, saving)
        saving.flush()
        saving.rename()
    finally:
        saving.discard()


def written(path, data, grain, storage=Storage(), partial="a"):  # noqa: B008
    """A closed writer that has been given every box, from several threads."""
    partial = path.file.parent / "work" / partial
    with closing(BoxWriter(path, data.dtype, data.shape, storage, grain, partial, False)) as writer:
        boxes = list(pieces(whole_box(data.shape), grain))
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(writer.write, boxes, [data[(*box, ...)] for box in boxes]))
        check_boxes(writer, data, 1)
    writer.flush()
    return writer


def check_boxes(reader, expected, count=4):
    rng = np.random.default_rng(expected.size)
    for box in [whole_box(expected.shape), *(random_box(rng, expected.shape) for _ in range(count))]:
        reader.read_into(box, out := strided(sizes_of(box), expected.dtype))
        assert np.array_equal(out, expected[box]), box
