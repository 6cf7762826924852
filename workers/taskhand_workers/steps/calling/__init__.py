"""What a tool's call needs: its turn, its place, its key and its result."""
