"""Stored files: their rows, what keeps them, and moving their bytes."""
