"""What jobs and workers record: a module for each kind of row."""
