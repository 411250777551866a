"""Read the subject table, and match its IDs to scans."""
