"""Paired comparisons of stored results."""
