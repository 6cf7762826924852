"""The HTTP API: accepts jobs and reads their records. It calls no model and runs no user code."""
