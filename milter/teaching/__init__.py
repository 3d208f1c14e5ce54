"""Turning what people say and do into lessons."""
