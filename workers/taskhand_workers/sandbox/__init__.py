"""Confined processes for the code and commands that models write."""
