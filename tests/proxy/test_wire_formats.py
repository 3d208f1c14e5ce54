"""The parts that do no I/O."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.servers.proxy import envelope
from milter.servers.proxy.data import DataReader, on_the_wire
from milter.servers.proxy.replies import ReplyReader
from milter.settings.addresses import Hop, parse_relay

awkward = st.lists(st.sampled_from([b"\r\n", b"\n", b"\r", b".", b"x"]), max_size=30).map(b"".join)
lines = st.lists(st.sampled_from([b"", b".", b"..", b".x", b"x", b"x."]), max_size=10)
sizes = st.integers(1, 9)


def read(wire, size, limit=1000):
    reader = DataReader(limit)
    for at in range(0, len(wire), size):
        if (rest := reader.feed(wire[at : at + size])) is not None:
            return reader.take(), rest + wire[at + size :]
    raise AssertionError("the message did not end")


@given(lines, sizes, sizes)
def test_dots_survive_any_split(lines, block, size):
    message = b"".join(line + b"\r\n" for line in lines)
    wire = b"".join(on_the_wire(message, block))
    assert wire == re.sub(rb"(?m)^\.", b"..", message) + b".\r\n"
    assert read(wire + b"QUIT\r\n", size) == (message, b"QUIT\r\n")


@given(awkward, sizes)
def test_only_crlf_dot_crlf_ends_a_message(text, size):
    wire = text + b"\r\n.\r\n"
    message, rest = read(wire, size)
    assert rest == (b"\r\n" + wire).partition(b"\r\n.\r\n")[2]
    assert message == read(wire, len(wire))[0]


@given(awkward, sizes)
def test_no_server_can_see_an_early_end_in_what_we_send(text, block):
    message = text + b"\r\n"
    wire = b"".join(on_the_wire(message, block))
    assert wire == b"".join(on_the_wire(message))
    assert not re.search(rb"[\r\n]\.[\r\n]", b"\n" + wire[:-3])
    assert not re.search(rb"(?<!\r)\n\.", wire)
    assert re.sub(rb"[\r\n]", b"", read(wire, 100)[0]) == re.sub(rb"[\r\n]", b"", message)


def test_a_client_that_sends_bare_lfs_has_its_dots_undoubled():
    assert read(b"a\n..\n..b\n.c\r\n.\r\n", 100)[0] == b"a\n.\n.b\n.c\r\n"


@pytest.mark.parametrize(("limit", "message"), [(5, b".ab\r\n"), (4, None)])
def test_the_limit_counts_the_message_without_its_stuffing(limit, message):
    assert read(b"..ab\r\n.\r\nNOOP", 2, limit) == (message, b"NOOP")


@given(sizes)
def test_replies_survive_any_split(size):
    wire, reader = b"250-one\r\n250 two\r\n354\r\n550 a\rb \xff\n", ReplyReader()
    found = [r for at in range(0, len(wire), size) for r in reader.feed(wire[at : at + size])]
    assert found == [(250, b"250-one\r\n250 two\r\n"), (354, b"354\r\n"), (550, b"550 ab \xff\r\n")]


@pytest.mark.parametrize("wire", [b"hello\r\n", b"2500 x\r\n", b"x" * 70_000, b"250-x\r\n" * 10**4])
def test_what_is_no_reply_is_an_error(wire):
    with pytest.raises(ValueError):
        ReplyReader().feed(wire)


@pytest.mark.parametrize(
    ("argument", "address"),
    [
        ("TO:<bob@example.org> NOTIFY=NEVER", "bob@example.org"),
        ("to: <bob@example.org>", "bob@example.org"),
        ('TO:<"a> b"@example.org>', '"a> b"@example.org'),
        ("TO:bob@example.org", "bob@example.org"),
        ("TO:<>", ""),
    ],
)
def test_a_command_keeps_its_words(argument, address):
    command = envelope.parse("RCPT", "TO", argument)
    assert (command.address, command.wire()) == (address, f"RCPT {argument}\r\n".encode())


@pytest.mark.parametrize("argument", [None, "TO:", "FROM:<a@b>", "TO:<a@b>\rDATA", "TO:<a\0@b>"])
def test_a_malformed_command_is_refused(argument):
    assert envelope.parse("RCPT", "TO", argument) is None


def test_long_xforward_attributes_take_several_commands():
    attributes = {"NAME": "n" * 255, "HELO": "h" * 255, "PORT": "1"}
    commands = envelope.forwarding(attributes, "name helo")
    assert [command[:14] for command in commands] == [b"XFORWARD NAME=", b"XFORWARD HELO="]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("smtp://127.0.0.1:10026", Hop(False, ("127.0.0.1", 10026))),
        ("LMTP://[::1]:24/", Hop(True, ("::1", 24))),
        ("lmtp:///run/dovecot/lmtp", Hop(True, "/run/dovecot/lmtp")),
        ("/srv/mail/a:b", Path("/srv/mail/a:b")),
        ("Maildir", Path("Maildir")),
    ],
)
def test_relay_forms(text, place):
    assert parse_relay(text) == place


@pytest.mark.parametrize(
    "text",
    ["", "10026", "localhost:25", "lmtp:/run/x", "smtps://h:465", "smtp://h", "smtp://h:1/x"],
)
def test_a_mistyped_server_is_not_taken_for_a_maildir(text):
    with pytest.raises(ValueError, match="smtp://HOST:PORT"):
        parse_relay(text)


@given(st.lists(st.sampled_from([b".", b"\r", b"\n", b"\r\n", b"a"]), max_size=20), st.data())
def test_a_spliced_message_goes_out_as_the_whole_would(pieces, data):
    message = b"".join(pieces)
    cut, block = data.draw(st.integers(0, len(message))), data.draw(st.integers(1, 9))
    spliced = on_the_wire(b"old" + message[cut:], block, opening=message[:cut], start=3)
    assert b"".join(spliced) == b"".join(on_the_wire(message))
