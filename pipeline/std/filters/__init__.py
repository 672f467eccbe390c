"""Steps that compute each element from its neighbourhood."""
