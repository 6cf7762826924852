"""Strategies: how an agent comes to its result, as plain code over journaled steps.

One runs again from its start at every resume, so all that it reads must come through the journal.
"""
