"""Run a plan on Oclgrind, a simulator that checks every memory access of every work-item."""
