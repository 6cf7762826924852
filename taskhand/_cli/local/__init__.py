"""The commands that work on this machine: on its files, its processes and its database."""
