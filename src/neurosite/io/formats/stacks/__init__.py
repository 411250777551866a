"""Read stacks: files that hold the scans of several subjects."""
