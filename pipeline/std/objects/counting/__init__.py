"""The parts of `histogram` and `otsu` that count elements. Their tiles' counts add up."""
