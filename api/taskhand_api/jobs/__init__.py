"""Accepting and changing work, by whichever door it comes."""
