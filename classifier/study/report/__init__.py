"""A written study of a corpus: what it says, and its HTML and PDF forms."""
