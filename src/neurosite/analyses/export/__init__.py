"""Writing connectomes for other software."""
