"""Figures, tables, maps and HTML pages for stored results. No statistics are computed here."""
