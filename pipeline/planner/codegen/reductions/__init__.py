"""Kernels that reduce. The order of the additions is fixed, so the bits are too.

`sweeps`, `layout`, `sharing` and `binding` make the templates. The other modules lower them, and import the kernel IR.
"""
