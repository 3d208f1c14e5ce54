"""The SMTP and LMTP doors: a transparent proxy that holds no mail of its own."""
