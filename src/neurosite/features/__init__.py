"""Per-scan features. They depend on no label or fold, so each is computed once."""
