"""The inner parts of the library's steps."""
