"""Running an agent that is written in Python, so that every replay takes the path of the first run."""
