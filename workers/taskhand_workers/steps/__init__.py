"""The kinds of step. Each returns its recorded result at once, or does its work and records it."""
