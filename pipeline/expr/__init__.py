"""Expressions: parsed into small trees, folded where constant, and interpreted. None reaches eval."""
