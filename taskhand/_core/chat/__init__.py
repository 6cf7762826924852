"""The messages of a chat: those from outside, those sent to a model, and what it wrote."""
