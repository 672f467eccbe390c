"""Carry out a tiled plan."""
