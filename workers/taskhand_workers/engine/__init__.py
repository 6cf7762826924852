"""Claiming a job, and taking one run of it to an ending or a wait."""
