"""What can be learned from OpenCL C source: signatures, layouts, access modes and footprints."""

from pipeline.frontend.opencl_c.includes import header_files, hidden_headers
from pipeline.frontend.opencl_c.memo import module_of, read_branches, read_program

__all__ = ["header_files", "hidden_headers", "module_of", "read_branches", "read_program"]
