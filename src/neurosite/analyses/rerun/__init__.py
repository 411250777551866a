"""Run the analysis that a TOML file describes."""
