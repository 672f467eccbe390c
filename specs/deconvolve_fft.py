"""The reference for deconvolve_fft.toml, in double precision."""

import numpy as np


def restored(observed, psf, iterations):
    response = np.fft.fftn(np.fft.ifftshift(psf / psf.sum(dtype=float)))
    estimate = observed.astype(float)
    for _ in range(iterations):
        predicted = np.fft.ifftn(np.fft.fftn(estimate) * response).real
        estimate *= np.fft.ifftn(np.fft.fftn(observed / predicted) * response.conj()).real
    return estimate
