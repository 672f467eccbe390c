"""What a resolution keeps while it works, and each spec's namespace."""
