"""What flatfield.toml should give, worked out with NumPy."""

from pathlib import Path

import numpy as np
import tifffile
from numpy.lib.stride_tricks import sliding_window_view


def cleaned(frame, dark, flat, limit):
    corrected = (frame - dark.astype(np.float64)) / np.maximum(flat - dark, 1)
    median = np.median(sliding_window_view(np.pad(corrected, 1, mode="edge"), (3, 3)), axis=(2, 3))
    return np.where(abs(corrected - median) > limit, median, corrected)


def mean_of_all(dark, flat, limit):
    frames = (Path(__file__).parent / "data" / "frames").glob("*.tif")
    return np.mean([cleaned(tifffile.imread(path), dark, flat, limit) for path in frames], axis=0)
