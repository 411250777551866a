"""Applying a saved model to new scans."""
