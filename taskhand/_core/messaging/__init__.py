"""What goes through Redis: doorbells for workers, and notices."""
