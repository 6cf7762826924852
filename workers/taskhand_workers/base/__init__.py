"""What every layer of a worker may use."""
