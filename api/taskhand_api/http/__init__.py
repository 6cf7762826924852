"""The shapes of requests, answers and errors."""
