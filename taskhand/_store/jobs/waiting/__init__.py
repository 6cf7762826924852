"""What a job waits for from outside: approvals, answers and signals."""
