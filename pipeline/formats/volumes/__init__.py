"""The formats of the `volumes` extra."""
