"""Who sent a message: where it came from, SPF, DKIM, DMARC, ARC and blocklists."""
