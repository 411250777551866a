"""A linear model of every edge, and bootstrap tests that correct for their number."""
