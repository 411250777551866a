"""Outer and inner folds that keep each family, and each subject's scans, in one fold."""
