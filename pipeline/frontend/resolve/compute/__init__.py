"""Array expressions: `compute`, `fill`, and conditions on data."""
