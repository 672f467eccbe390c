"""Runs graphs: once as a job, or item after item with loading, computing and storing overlapped."""
