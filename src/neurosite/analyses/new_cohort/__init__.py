"""Match a new cohort to a saved model."""
