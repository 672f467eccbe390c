"""Run OpenCL task graphs from TOML files."""
