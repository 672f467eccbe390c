"""What lets a tiled run go on after it was cut short."""
