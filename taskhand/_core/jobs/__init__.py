"""What the store, the API and the workers must agree on about a job."""
