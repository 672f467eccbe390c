"""Specs that the steps of morphology use, and users do not."""
