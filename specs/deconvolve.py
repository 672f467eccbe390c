"""The reference for deconvolve.toml: the same iteration in double precision, with Fourier transforms."""

import numpy as np


def restored(photo, noise, shake, radius, iterations):
    spread = np.zeros(photo.shape)
    offsets = np.arange(-radius, radius + 1)
    np.add.at(spread, np.ix_(offsets, offsets), shake / shake.sum(dtype=np.float64))
    transfer = np.fft.rfft2(spread)

    def filtered(image, response):
        return np.fft.irfft2(np.fft.rfft2(image) * response, image.shape)

    observed = np.maximum(filtered(photo.astype(np.float64), transfer) + noise, 0.01)
    estimate = observed
    for _ in range(iterations):
        estimate = estimate * filtered(observed / filtered(estimate, transfer), transfer.conj())
    return estimate
