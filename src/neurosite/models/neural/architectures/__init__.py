"""PyTorch modules that take their sizes as arguments, and depend on no estimator."""
