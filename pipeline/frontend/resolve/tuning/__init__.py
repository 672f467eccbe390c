"""Tuning files, and what they change in a graph."""
