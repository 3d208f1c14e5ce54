"""A statistical spam filter."""

__version__ = "0.1.0"
