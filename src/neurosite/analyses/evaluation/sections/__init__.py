"""The report sections of an evaluation."""
