"""Steps that order, sum up, multiply and rearrange arrays."""
