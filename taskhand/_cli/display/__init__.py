"""How jobs and batches look in a terminal."""
