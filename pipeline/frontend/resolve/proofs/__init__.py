"""What only `check` works out: whether each pointer and `local` argument stays in bounds on every pass."""
