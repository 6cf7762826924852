"""What the syntax of users' code tells: its fingerprint, and where a workflow would not replay."""
