"""A batch's items through the engine: from their input files to their output files."""
