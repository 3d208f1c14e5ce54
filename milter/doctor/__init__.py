"""The checks behind `hamwise doctor`. They change nothing and send no mail."""
