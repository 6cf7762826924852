"""The agents that workers publish, and their versions."""
