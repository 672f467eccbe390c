"""A module for each kind of task; `lowering.py` chooses among them."""
