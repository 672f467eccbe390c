"""Reads what the user wrote, a spec and its kernels, and makes a checked graph of it. Needs no OpenCL driver."""
