"""The parts of `pipeline run` that only some runs need."""
