"""Where documents come from: files, folders, mailboxes, indexes and tables."""
