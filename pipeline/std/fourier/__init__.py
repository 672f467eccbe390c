"""Steps that work through Fourier transforms."""
