"""Evaluates a kernel's accesses for one launch, as affine functions on integer polyhedra."""
