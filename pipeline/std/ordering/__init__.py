"""Steps that sort arrays, or add them up in order."""
