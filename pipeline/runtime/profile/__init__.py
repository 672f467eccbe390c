"""Measurements of runs, kernels and devices."""
