"""Fetching ABIDE, and simulating cohorts."""
