"""The standard library: ordinary specs and kernels, called as `use = "std:NAME"`."""
