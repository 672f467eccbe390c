"""Running specs as tests: what `pipeline test` and the pytest plug-in share."""
