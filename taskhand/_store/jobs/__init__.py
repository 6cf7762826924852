"""A job's life: every change of its status, from its submission to its end."""
