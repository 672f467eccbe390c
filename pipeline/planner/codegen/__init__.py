"""Compute statements as OpenCL kernels. No text of the user's reaches the generated source."""

from pipeline.planner.codegen.launches import generate_kernels

__all__ = ["generate_kernels"]
