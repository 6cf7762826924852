"""Types and rules that the API, the workers and the commands share."""
