"""Specs that the steps for objects use, and users do not."""
