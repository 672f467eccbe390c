"""Steps that find and measure objects."""
