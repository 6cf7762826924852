"""What runs inside the sandbox's processes. It imports only the standard library and its own modules."""
