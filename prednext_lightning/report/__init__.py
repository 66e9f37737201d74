"""Figures, tables and one HTML page, from what runs wrote to disk. `build.write_report` is the way in."""
