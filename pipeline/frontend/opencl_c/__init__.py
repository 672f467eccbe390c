"""What can be learned from OpenCL C source: signatures, layouts, access modes and footprints."""

from pipeline.frontend.opencl_c.includes import header_files, hidden_headers
from pipeline.frontend.opencl_c.memo import read_program

__all__ = ["header_files", "hidden_headers", "read_program"]
