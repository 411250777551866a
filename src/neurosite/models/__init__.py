"""Classifiers. Whatever learns from more than one subject happens inside their `fit`."""
