"""What `taskhand demo` shows, and the stand-in that answers when there is no model."""
