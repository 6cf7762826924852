"""The A2A protocol, with jobs as tasks and conversations as contexts."""
