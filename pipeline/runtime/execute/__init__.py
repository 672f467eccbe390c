"""The executor, and a module for each kind of step that it submits."""
