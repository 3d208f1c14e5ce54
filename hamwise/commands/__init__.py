"""One module per command: `configure` declares its flags and `run` returns its exit code."""
