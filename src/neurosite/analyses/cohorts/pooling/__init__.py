"""Pool cohorts that each have their own table and format, as further sites."""
