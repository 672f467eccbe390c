"""Plants mistakes in the applications and examples, and counts how many of the real faults `check` finds."""
