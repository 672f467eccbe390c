"""The files that a batch reads and writes: whose they are, where they clash, and the stacks that items share."""
