"""Reading a spec: TOML, its schema, and where each value stands in the file."""
