"""The machine's devices: listing them, choosing among them, and whether they work."""
