"""The daemon: every door through which mail is scored and tagged, and its settings."""
