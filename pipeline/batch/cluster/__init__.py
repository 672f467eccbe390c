"""The client's side of a Dask cluster. `batch/worker/` is the other side."""
