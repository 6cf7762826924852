"""What agents remember, and the full-text search over it."""
