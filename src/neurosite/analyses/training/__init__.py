"""Fitting a model on a whole cohort."""
