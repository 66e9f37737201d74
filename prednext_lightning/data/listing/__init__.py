"""From folders, lists and CSV files to entries, splits and groups."""
