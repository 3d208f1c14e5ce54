"""Turning the bytes of a message into the text and facts that a reader would see."""
