"""Facts about operations that several passes need. Nothing here changes a graph."""
