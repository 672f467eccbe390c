"""A profiled run as figures, advice, a trace and an HTML page."""
