"""Steps that move, turn and scale an array."""
