"""The kernel IR: typed, frozen and structured code for a device.

`types` and `nodes` are the data, `traversal` serves every pass, `render` prints OpenCL C, and `verify` holds the rules.
"""
