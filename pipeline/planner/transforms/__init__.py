"""Passes that rewrite the operations of a graph, and keep its outputs."""
