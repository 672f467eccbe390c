"""The keys of a batch, and the files that give their values."""
