"""The database itself: its tables, its dialects and its transactions."""
