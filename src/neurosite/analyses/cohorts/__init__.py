"""Load, prepare and describe the cohort of any analysis."""
