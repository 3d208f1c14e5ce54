"""The doors that listen on a socket, and what they share."""
