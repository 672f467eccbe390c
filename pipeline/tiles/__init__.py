"""Runs on data that is larger than the device: cut into tiles, in as many sweeps as the tasks need."""
