"""The kernel IR: typed, frozen and structured code for a device.

`types` and `nodes` are the data, `build` writes new code, `traversal` serves every pass, `render` prints OpenCL C, and
`verify` holds the rules.
"""
