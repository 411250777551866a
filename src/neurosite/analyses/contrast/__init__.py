"""Edge-wise tests of an outcome."""
