"""What the steps on regions do on one tile."""
