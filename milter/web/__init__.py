"""The web page, on which people see what happened to their mail and correct it."""
