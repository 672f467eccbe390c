"""Fourier transforms as launches of kernels that are generated for the length."""
