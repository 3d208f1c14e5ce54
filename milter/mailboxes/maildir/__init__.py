"""Watches Maildirs: tags what arrives, files spam, and learns from what people move."""
