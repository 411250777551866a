"""Linear models: the default model and the confounds baseline."""
