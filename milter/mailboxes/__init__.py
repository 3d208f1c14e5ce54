"""Watching people's mailboxes, to file their mail and to learn from them."""
