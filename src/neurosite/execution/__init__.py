"""Tasks, their executors and their stored outputs, independent of any particular model."""
