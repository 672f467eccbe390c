"""Specs that the filters use, and users do not."""
