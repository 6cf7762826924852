"""What a worker does apart from its jobs. Every worker does all of it; there is no leader."""
