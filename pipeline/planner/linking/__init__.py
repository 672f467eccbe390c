"""Makes one program out of the kernels of several launches, such that each still computes the same bits."""
