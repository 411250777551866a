"""Standard machine-learning baselines."""
