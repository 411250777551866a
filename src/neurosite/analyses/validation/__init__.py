"""Testing a saved model on an external cohort."""
