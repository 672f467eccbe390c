"""Library steps whose tasks a Python function builds."""
