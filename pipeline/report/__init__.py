"""Views of diagnostics, plans and runs, for people and for other programs."""
