"""The reference for heat.toml. It takes no steps: each sine wave on the plate just decays at its own rate."""

import bisect

import numpy as np


def settled(n, tolerance):
    i, j = np.indices((n, n))
    start = np.where(np.hypot(i - n / 2, j - n / 2) < n / 12, 100.0, 0.0)
    angles = np.pi * np.arange(1, n - 1) / (n - 1)
    waves = np.sqrt(2 / (n - 1)) * np.sin(np.outer(np.arange(n), angles))
    decay = (1 + 2 * np.cos(angles)[:, None] + 2 * np.cos(angles)) / 5
    amplitudes = waves.T @ start @ waves

    def after(steps):
        return waves @ (amplitudes * decay**steps) @ waves.T

    def is_settled(steps):
        return abs(after(steps) - after(steps - 1)).max() < tolerance

    # The largest change only ever falls, so the first quiet step can be found by halving.
    return after(bisect.bisect(range(1_000_000), False, lo=1, key=is_settled))
