"""Passes that decide when and where the operations run: their order, memory, waits and lanes."""
