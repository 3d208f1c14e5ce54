"""What the client says reaches the next hop, and what the next hop says reaches the client."""

import socket

import pytest

from tests.support.clients import crlf
from tests.support.doors import HAM, SPAM, forged, untagged

ham, spam = crlf(HAM), crlf(SPAM)
both_doors = pytest.mark.parametrize("lmtp", [False, True], ids=["smtp", "lmtp"])


def begin(client, *recipients):
    client.command("MAIL FROM:<sender@example.net>")
    return [client.command(f"RCPT TO:<{recipient}>") for recipient in recipients]


def finish(client, wire, replies=1):
    assert client.command("DATA").startswith(b"354")
    client.socket.sendall(wire + b".\r\n")
    found = [client.reply() for _ in range(replies)]
    assert client.command("NOOP") == b"250 OK\r\n", "a reply too many"
    return found


def test_each_lmtp_recipient_gets_the_next_hops_own_reply(proxy, new_hop):
    hop = new_hop(lmtp=True)
    refusals = {("RCPT", b"RCPT TO:<x>"): b"550 5.1.1 who", ("DOT", b"b"): b"452 4.2.2 full"}
    hop.script = lambda *step: refusals.get(step)
    client = proxy(hop.url, lmtp=True).client()
    assert begin(client, "a", "x", "b", "a", "c")[1] == b"550 5.1.1 who\r\n"
    ok = b"250 2.0.0 hop has it for %s\r\n"
    assert finish(client, ham, 4) == [ok % b"a", b"452 4.2.2 full\r\n", ok % b"a", ok % b"c"]


def test_lmtp_in_front_of_smtp_repeats_the_one_reply(proxy, hop):
    client = proxy(hop.url, lmtp=True).client()
    begin(client, "a", "b", "c")
    assert finish(client, ham, 3) == [b"250 2.0.0 hop has it for a\r\n"] * 3
    assert [received.recipients for received in hop.received] == [[b"a", b"b", b"c"]]


def test_smtp_in_front_of_lmtp_takes_one_recipient_at_a_time(proxy, new_hop):
    hop = new_hop(lmtp=True)
    refusals = {("RCPT", b"RCPT TO:<x>"): b"550 5.1.1 who", ("DOT", b"b"): b"552 5.2.2 full"}
    hop.script = lambda *step: refusals.get(step)
    client = proxy(hop.url).client()
    assert b"LIMITS RCPTMAX=1" in client.offers
    codes = [reply[:3] for reply in begin(client, "x", "a", "b", "a")]
    assert codes == [b"550", b"250", b"452", b"250"]
    assert finish(client, ham) == [b"250 2.0.0 hop has it for a\r\n"]
    assert client.send(ham, ["b"]) == [b"552 5.2.2 full\r\n"]
    assert [received.recipients for received in hop.received] == [[b"a"]]


@pytest.mark.parametrize("refusal", [b"550-5.1.1 no such\r\n550 5.1.1 user", b"450 4.2.0 later"])
def test_a_refused_recipient_hears_it_at_once(proxy, hop, refusal):
    hop.on("RCPT", refusal, containing=b"<b>")
    client = proxy(hop.url).client()
    taken = b"250 2.1.5 hop recipient\r\n"
    assert begin(client, "a", "b", "c") == [taken, refusal + b"\r\n", taken]
    assert finish(client, ham) == [b"250 2.0.0 hop has it for a\r\n"]
    assert hop.received[0].recipients == [b"a", b"c"]


@pytest.mark.parametrize("stage", ["MAIL", "DATA", "DOT"])
@pytest.mark.parametrize("refusal", [b"554 5.7.1 never", b"451 4.7.1 later"])
def test_a_refusal_is_the_next_hops_own(proxy, hop, stage, refusal):
    client = proxy(hop.url).client()
    hop.on(stage, refusal)
    assert client.send(ham) == [refusal + b"\r\n"]
    hop.behave()
    assert client.send(ham)[0].startswith(b"250")
    assert len(hop.received) == 1


@pytest.mark.parametrize("length", [1000, 64 * 1024, 5_000_000])
def test_long_lines_arrive_unchanged(proxy, hop, length):
    message = ham + b"x" * length + b"\r\n"
    proxy(hop.url).client().send(message)
    assert untagged(hop.messages[0]) == message


@both_doors
def test_the_null_sender_leaves_with_its_parameters(proxy, hop, lmtp):
    client = proxy(hop.url, lmtp).client()
    client.command("MAIL FROM:<> SIZE=200 BODY=8BITMIME")
    client.command("RCPT TO:<a>")
    finish(client, spam)
    assert hop.received[0].sender == b"MAIL FROM:<> SIZE=200 BODY=8BITMIME"
    assert b"X-Spam-Flag: YES\r\n" in hop.messages[0]


@pytest.mark.parametrize(
    "recipient",
    [
        "<büro@bücher.example>".encode(),
        b"<caf\xe9@example.org>",
        b'<"two  words"@example.org.>',
        b"<=?utf-8?q?x?=@example.org>",
        b"<a@example.org> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;" + b"MixedCase+2B" * 41,
    ],
)
def test_addresses_and_parameters_pass_byte_for_byte(proxy, hop, recipient):
    client = proxy(hop.url).client()
    client.command(b"EHLO \xff\xfe")
    envelope = ["MAIL FROM:<é@example.net> SMTPUTF8 RET=HDRS ENVID=aB".encode(), b"RCPT TO:"]
    envelope[1] += recipient
    for command in envelope:
        client.command(command)
    finish(client, b"Subject: \xff\xe9\r\n" + spam)
    assert hop.commands[1:] == [*envelope, b"DATA"]
    assert b"X-Spam-Flag: YES\r\n" in hop.messages[0]


def test_only_what_the_next_hop_offers_is_offered(proxy, new_hop):
    def offered(*offers):
        client = proxy(new_hop(offers=offers).url, max_message_bytes=5000).client()
        return [line[4:] for line in client.offers.decode().splitlines()[1:]]

    assert offered("STARTTLS", "CHUNKING", "SIZE 0") == ["PIPELINING", "SIZE 5000"]
    assert offered("SIZE 4000", "smtputf8", "DSN")[1:] == ["SIZE 4000", "SMTPUTF8", "DSN"]


def test_a_parameter_that_the_next_hop_does_not_know_causes_no_bounce(proxy, new_hop):
    hop = new_hop(offers=["8BITMIME"])
    hop.script = lambda stage, text: b"555 what" if b"RET=" in text or b"ORCPT=" in text else None
    client = proxy(hop.url).client()
    assert client.command("MAIL FROM:<s> RET=HDRS BODY=8BITMIME").startswith(b"250")
    assert client.command("RCPT TO:<a> ORCPT=rfc822;a").startswith(b"250")
    finish(client, ham)
    assert hop.received[0][:2] == (b"MAIL FROM:<s> BODY=8BITMIME", [b"a"])


def test_xforward_counts_for_one_message(proxy, hop):
    door = proxy(hop.url)
    client = door.client()
    assert b"XFORWARD NAME ADDR HELO IDENT\r\n" in client.offers
    client.command("XFORWARD NAME=[UNAVAILABLE] ADDR=IPV6:2001:db8::1")
    client.command("XFORWARD helo=a+20b IDENT=4C0FFEE")
    begin(client, "a")
    assert client.command("XFORWARD NAME=late").startswith(b"503")
    finish(client, ham)
    client.send(ham)
    sent = [command for command in hop.commands if command.startswith(b"XFORWARD")]
    assert sent == [b"XFORWARD NAME=[UNAVAILABLE] ADDR=IPV6:2001:db8::1 HELO=a+20b IDENT=4C0FFEE"]
    assert [screened.id for screened in door.seen] == ["4C0FFEE", "<minutes@example.net>"]


def test_dots_arrive_intact_and_are_scored_undoubled(proxy, hop):
    door, message = proxy(hop.url), ham + b".\r\n..\r\n.x\r\n"
    door.client().send(message)
    assert untagged(hop.messages[0]) == message
    assert len(door.seen[0].raw) == len(message)


@pytest.mark.parametrize("lax", [False, True], ids=["strict", "lax"])
@pytest.mark.parametrize("false_end", [b"\n.\n", b"\n.\r\n", b"\r.\r", b"\r.\r\n"])
def test_a_false_end_yields_one_whole_message(proxy, new_hop, false_end, lax):
    hop = new_hop(lax=lax)
    client = proxy(hop.url).client()
    begin(client, "a")
    text = ham + b"one" + false_end + b"MAIL FROM:<x>\r\nRCPT TO:<y>\r\nDATA\r\ntwo\r\n"
    finish(client, text)
    [message] = hop.messages
    assert untagged(message).splitlines() == text.splitlines()


def test_a_dot_cannot_hide_a_verdict_from_us_alone(proxy, new_hop):
    hop = new_hop(lax=True)
    client = proxy(hop.url).client()
    begin(client, "a")
    finish(client, b"To: a\r\nCc: b\n.X-Spam-Flag: forged\r\n" + spam)
    assert b"\nX-Spam-Flag: forged" not in hop.messages[0]


@both_doors
def test_only_verdict_headers_change(proxy, hop, lmtp):
    body = b"bare\nline ends\rand \xff\0 bytes \t\r\n\r\n"
    proxy(hop.url, lmtp).client().send(crlf(forged(SPAM)) + body)
    [message] = hop.messages
    ours = message.removesuffix(spam + body)
    names = [line.partition(b":")[0] for line in ours.split(b"\r\n")]
    assert names == [b"X-Spam-Flag", b"X-Spam-Level", b"X-Spam-Status", b"X-Hamwise", b""]
    assert ours.isascii() and ours.count(b"\n") == 4 and b"forged" not in ours


def test_a_25_mb_message_is_scored_and_relayed_whole(proxy, hop):
    message = spam + (b"." + b"A" * 997 + b"\r\n") * 25_000
    proxy(hop.url).client().send(message)
    assert hop.messages[0].startswith(b"X-Spam-Flag: YES") and hop.messages[0].endswith(message)


def test_an_empty_message_is_tagged(proxy, hop):
    proxy(hop.url).client().send(b"")
    assert hop.messages[0].startswith(b"X-Spam-Level: ")


def test_pipelined_messages_keep_their_order(proxy, hop):
    client = proxy(hop.url).client()
    envelope = b"MAIL FROM:<s>\r\nRCPT TO:<a>\r\nDATA\r\n"
    client.socket.sendall(envelope + ham + b".\r\n" + envelope + spam + b".\r\nQUIT\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    codes = [line[:3] for line in client.file]
    assert codes == [b"250", b"250", b"354", b"250"] * 2 + [b"221"]
    assert list(map(untagged, hop.messages)) == [ham, spam]


def test_rejecting_and_tagging_the_subject_are_options(proxy, hop):
    assert proxy(hop.url, reject_above=0.99).client().send(spam)[0].startswith(b"550 5.7.1")
    assert b"DATA" not in hop.commands
    proxy(hop.url, subject_tag="[SPAM]").client().send(spam)
    assert b"Subject: [SPAM] Minutes\r\n" in hop.messages[0]


def test_our_headers_never_push_a_message_over_the_next_hops_limit(proxy, new_hop):
    hop = new_hop(offers=[f"SIZE {len(ham) + 50}"])
    proxy(hop.url).client().send(b"X-Spam-Flag: forged\r\n" + ham)
    assert hop.messages == [ham]


@pytest.mark.parametrize(
    ("commands", "code"),
    [
        (["RCPT TO:<a>"], b"503"),
        (["MAIL FROM:<s>", "DATA"], b"503"),
        (["MAIL FROM:<s>", "MAIL FROM:<s>"], b"503"),
        (["MAIL FROM:<s>", "RCPT TO:<a>", "RSET", "DATA"], b"503"),
        (["MAIL FROM:<s>", "RCPT TO:<a>", "HELO again", "MAIL FROM:<s>"], b"250"),
        (["MAIL"], b"501"),
        (["XFORWARD COLOUR=red"], b"501"),
        (["LHLO x"], b"500"),
        (["HELP"], b"250"),
    ],
)
def test_commands_out_of_order(proxy, hop, commands, code):
    client = proxy(hop.url).client()
    assert [client.command(command) for command in commands][-1].startswith(code)
