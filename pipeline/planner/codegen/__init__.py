"""Compute statements as OpenCL kernels. No text of the user's reaches the generated source.

`launches` gives each operation a template and arguments. `lowering` turns a template into the kernel IR, and is
imported only if `programs` does not find the text in the cache.
"""

from pipeline.planner.codegen.generate import generate_kernels

__all__ = ["generate_kernels"]
