"""Typed records of a run and of a saved model, their files, and migrations."""
