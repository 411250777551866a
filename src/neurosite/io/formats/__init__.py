"""Read each file format into a `LabeledArray` or a table."""
