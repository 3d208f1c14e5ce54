"""The daemon: a supervisor, workers that serve the doors, and a keeper that watches and learns."""
