"""What the API takes and gives, shared with the client."""
