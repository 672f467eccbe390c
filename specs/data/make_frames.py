"""Makes the synthetic detector data of flatfield.toml. Run it in this folder."""

import numpy as np
import tifffile

random = np.random.default_rng(7)
y, x = np.mgrid[-1:1:64j, -1:1:80j]
dark = 400 + random.integers(0, 60, x.shape[1]) + 0 * x
gain = 30_000 * (1 - 0.3 * (x**2 + y**2)) * random.normal(1, 0.02, x.shape)
tifffile.imwrite("dark.tif", dark.astype(np.uint16))
tifffile.imwrite("flat.tif", (dark + gain).astype(np.uint16))
for number in range(1, 13):
    transmission = np.exp(-np.sqrt(np.clip(0.3 - (x - 0.02 * number) ** 2 - y**2, 0, None)))
    frame = dark + random.poisson(gain * transmission)
    frame.flat[random.integers(0, frame.size, 6)] = 65_535  # cosmic rays
    tifffile.imwrite(f"frames/{number}.tif", frame.astype(np.uint16))
