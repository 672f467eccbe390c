"""Steps that spread out from objects: distances, expanded labels and watersheds."""
