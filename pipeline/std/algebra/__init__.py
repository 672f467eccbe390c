"""Products of dense and sparse matrices."""
