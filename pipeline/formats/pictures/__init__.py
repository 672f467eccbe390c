"""Formats that hold one picture of whole numbers."""
