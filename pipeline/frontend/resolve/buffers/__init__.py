"""Each buffer's type, shape, first contents and destination."""
