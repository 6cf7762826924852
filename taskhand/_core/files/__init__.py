"""Reading users' files: their text, and the folder that agents may touch."""
