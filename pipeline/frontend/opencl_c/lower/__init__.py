"""Lowers OpenCL C into the kernel IR. Its modules load libclang, so a warm start must not import them."""
