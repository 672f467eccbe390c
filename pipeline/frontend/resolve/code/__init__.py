"""The code that a spec names: OpenCL programs and Python functions."""
