"""`pipeline debug`: a run that pauses around each task, to look at its buffers."""
