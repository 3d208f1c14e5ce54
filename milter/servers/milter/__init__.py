"""The milter door: protocol 6, as Postfix and Sendmail speak it."""
