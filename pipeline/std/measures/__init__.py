"""Steps that measure labelled objects."""
