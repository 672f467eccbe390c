"""Device memory, and the ways that data gets in and out of it."""
