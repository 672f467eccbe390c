"""A first spec for a newcomer: drafted from their kernels, or copied from the examples."""
