"""Utilities for every layer: errors, atomic files, resource limits and progress."""
