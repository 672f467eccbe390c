"""Runs a few work-groups of a launch on the kernel IR, with no data, to find races and other mistakes.

`run.rehearse` is the way in. Importing the package itself loads none of the kernel IR.
"""
