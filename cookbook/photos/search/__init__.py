"""Answering a query from a library."""
