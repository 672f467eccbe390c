"""The reference for ct.toml, in double precision and by other methods than the kernels'."""

import numpy as np


def reconstruction(ellipses, n, views):
    bins = (2 * np.arange(n) + 1) / n - 1
    angles = np.pi * np.arange(views) / views
    filtered = ramp_filtered(scan(ellipses, bins, angles))
    x, y = np.meshgrid(bins, -bins)
    image = np.zeros((n, n))
    for angle, view in zip(angles, filtered, strict=True):
        image += np.interp(x * np.cos(angle) + y * np.sin(angle), bins, view)
    column, row = np.indices((n, n)) * 2 - (n - 1)
    return np.where(column**2 + row**2 < (n - 1) ** 2, image * np.pi / views, 0)


def scan(ellipses, bins, angles):
    """Cuts each ray with each ellipse, in the complex plane in which that ellipse is the unit circle."""
    normals = np.exp(1j * angles)[:, None]
    sinogram = np.zeros((len(angles), len(bins)))
    for density, a, b, x, y, degrees in ellipses.tolist():
        turn = np.exp(-1j * np.radians(degrees))
        start, direction = (bins * normals - complex(x, y)) * turn, 1j * normals * turn
        start, direction = (z.real / a + 1j * z.imag / b for z in (start, direction))
        speed = abs(direction)
        distance = (start / direction).imag * speed
        sinogram += density * 2 * np.sqrt(np.maximum(1 - distance**2, 0)) / speed
    return sinogram


def ramp_filtered(sinogram):
    """Multiplies by |frequency|, with so much padding that no view wraps around on itself."""
    n = sinogram.shape[1]
    padded = 32 * n
    spectrum = np.fft.rfft(sinogram, padded) * np.fft.rfftfreq(padded, d=2 / n)
    return np.fft.irfft(spectrum, padded)[:, :n]
