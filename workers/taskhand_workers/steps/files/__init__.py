"""A job's files: showing them to its model, and reading and saving them."""
