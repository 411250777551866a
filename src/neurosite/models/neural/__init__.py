"""Neural networks. Their estimators import PyTorch only when they fit or predict."""
