"""The workers, which `taskhand worker` starts. Nothing in this package is public."""
