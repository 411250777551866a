"""Model wrappers: harmonisation and nested tuning."""
