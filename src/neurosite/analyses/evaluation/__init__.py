"""Cross-validation: its spec, the plan of its tasks, and the assembly of its result."""
