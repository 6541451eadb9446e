"""The operators of each library."""
