"""What the steps that measure objects do on one tile."""
