"""The HTTP API, which `taskhand api` starts. Nothing in this package is public."""
