"""Report sections that evaluation and validation share."""
