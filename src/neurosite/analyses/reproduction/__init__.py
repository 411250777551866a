"""The papers' experiments, declared as sets of evaluation specs."""
