"""What happened to each message, and why: for `hamwise history` and the web page."""
