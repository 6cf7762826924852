"""The protocols of model servers: building a request, and reading its reply."""
