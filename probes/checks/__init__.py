"""One module for each check. table.py lists them, and row.py says what a row of it means."""
