"""Celery: the only part of a worker that knows of it."""
