"""What an eval runs, how an answer is scored, and what the scores show."""
