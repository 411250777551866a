"""Quality control: coverage, duplicate scans, filters and exclusions."""
