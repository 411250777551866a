"""Metrics, intervals, comparisons and the confound audit, computed from predictions."""
