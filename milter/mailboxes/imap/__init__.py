"""Filtering hosted mail over IMAP, and learning from what people do with it."""
