"""One agent's definition, in Markdown or Python, read and compiled into its spec."""
