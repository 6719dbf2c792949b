"""Store, merge and compare run records, and write the reports."""
