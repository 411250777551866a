"""The cohort: participants, their target, covariates and views. This package reads no files."""
