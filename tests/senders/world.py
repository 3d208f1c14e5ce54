"""The hosts and the mail of these tests. conftest.py publishes their domains."""

from tests.support.clients import crlf

BANK_HOST, RELATIVE_HOST, LIST_HOST, STRANGER_HOST = (f"192.0.2.{n}" for n in (1, 2, 3, 66))
BANK, AUNT = "alerts@bank.example", "aunt@family.example"


def letter(author=BANK, text="Your statement is ready.", headers="", subject="News"):
    head = f"{headers}From: {author}\nTo: bob@example.org\nSubject: {subject}\n"
    return crlf(f"{head}\n{text}\n".encode())


def received(client, by="mx.example.org", name="unknown", helo="out.example.com", how="ESMTP"):
    line = f"Received: from {helo} ({name} [{client}])\n\tby {by} (Postfix) with {how} id 1;\n"
    return crlf(line.encode())


def arrived(raw, client, sender=BANK, **hop):
    """As the site's server leaves it in a mailbox."""
    return f"Return-Path: <{sender}>\r\n".encode() + received(client, **hop) + raw
