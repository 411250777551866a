"""Files become a `Cohort`."""
