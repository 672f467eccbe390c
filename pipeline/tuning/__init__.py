"""Time a spec (`pipeline bench`), and search for its fastest work-group sizes and params (`pipeline tune`)."""
