"""One run of a job: its journal, its state, and what it may use of its worker."""
