"""What a batch records as it goes, and what `--resume` makes of it."""
