"""Tables of batches."""
