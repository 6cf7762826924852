"""What is read across jobs, and deleting what is past its age."""
