"""Host values, text and paths, as a spec or a caller writes them."""
