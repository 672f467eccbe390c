"""Specs that functions of `compute` use, and users do not."""
