"""Identify scan files, their subjects and their contents from each pipeline's naming."""
