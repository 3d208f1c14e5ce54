"""From messages to hashed features, a whole batch at a time."""
