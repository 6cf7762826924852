"""What is happening now: notices, event streams and the fleet's load."""
