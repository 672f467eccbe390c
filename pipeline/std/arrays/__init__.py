"""Steps that rearrange arrays."""
