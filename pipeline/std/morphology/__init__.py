"""Steps that take the least or the greatest value of a neighbourhood."""
