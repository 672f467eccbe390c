"""The main job on a large picture, from a host array to host arrays, beside SciPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import PRODUCT, ROOT, Bench, Case, Contender, optional

SIGMA, WINDOW, MIN_AREA = 2, 81, 200


def cases(bench: Bench) -> Iterator[Case]:
    side = 8192 if bench.on_gpu else 2048
    photo = tiled_coins(side)
    segment = bench.load(ROOT / "specs" / "segment.toml")
    ndimage, cupy = optional("scipy.ndimage"), bench.gpu_library("cupy")
    contenders = {
        PRODUCT: Contender(lambda: segment.run({"photo": photo}), lambda outputs: outputs["objects"][:, 1]),
        "SciPy": ndimage and Contender(lambda: areas(np, ndimage, photo), repeats=1, warm_up=False),
    }
    if cupy:
        on_gpu = optional("cupyx.scipy.ndimage")
        contenders["CuPy, areas only"] = Contender(lambda: areas(cupy, on_gpu, cupy.asarray(photo)).get())
    # Rounding moves a few pixels across the threshold.
    title = f"Segmenting {side} x {side} bytes, transfers included"
    yield Case(title, contenders, {"SciPy": 30} if bench.on_gpu else {}, rtol=0, atol=2)
    segment.close()


def tiled_coins(side: int) -> np.ndarray:
    coins = np.asarray(Image.open(ROOT / "specs" / "data" / "coins.png"))
    return np.pad(coins, [(0, side - size) for size in coins.shape], "symmetric")


def areas(xp: Any, ndimage: Any, photo: Any) -> Any:
    """Each object's area. The product also measures bounding boxes and paints a picture."""
    flat = ndimage.white_tophat(ndimage.gaussian_filter(photo.astype("float32"), SIGMA), WINDOW)
    counts, edges = xp.histogram(flat, 256)
    levels = (edges[:-1] + edges[1:]).astype(float) / 2
    below, moments = xp.cumsum(counts)[:-1], xp.cumsum(counts * levels)
    above = flat.size - below
    variances = below * above * (moments[:-1] / below - (moments[-1] - moments[:-1]) / above) ** 2
    labels, _ = ndimage.label(flat > levels[xp.argmax(variances)])
    sizes = xp.bincount(labels.ravel())[1:]
    return sizes[sizes > MIN_AREA]
