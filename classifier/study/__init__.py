"""Text classification for any classes: set-ups, vocabularies, sweeps and reports."""
