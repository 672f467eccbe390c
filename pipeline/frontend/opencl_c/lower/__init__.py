"""Lowers OpenCL C into the kernel IR. Importing this loads libclang, so a warm start must not."""

from pipeline.frontend.opencl_c.lower.program import lower_program, source_of

__all__ = ["lower_program", "source_of"]
