"""Whatever goes wrong, the client keeps the message or the next hop has it."""

import asyncio
import dataclasses
import os
import socket
import time

import psutil
import pytest

from classifier.errors import SettingsError
from milter.mailboxes.maildir import writing
from milter.servers.proxy import relay, session, wire
from tests.support.clients import connect, crlf
from tests.support.doors import HAM, SPAM, failing, forged, untagged
from tests.support.next_hop import Fault
from tests.support.programs import need_root, wait_until

ham = crlf(HAM)
ENVELOPE = ["MAIL FROM:<s>", "RCPT TO:<a>", "DATA"]


def codes(replies):
    return [int(reply[:3]) for reply in replies]


def start_message(client):
    assert codes(map(client.command, ENVELOPE)) == [250, 250, 354]


@pytest.mark.parametrize("lmtp", [False, True], ids=["smtp", "lmtp"])
@pytest.mark.parametrize(
    ("stage", "fault"),
    [
        *((stage, Fault.DROP) for stage in ("CONNECT", "EHLO", "MAIL", "RCPT", "DATA", "BODY")),
        ("DOT", Fault.DROP),
        ("CONNECT", b"554 no service"),
        ("EHLO", b"500 this is LMTP"),
        ("RCPT", b"421 4.3.2 closing"),
        ("DOT", b"421 4.3.2 closing"),
        ("RCPT", b"354 what"),
        ("DATA", b"250 is no promise here"),
        ("DOT", b"gibberish"),
    ],
)
def test_a_failing_next_hop_defers_and_the_next_message_works(proxy, hop, stage, fault, lmtp):
    hop.on(stage, fault)
    client = proxy(hop.url, lmtp).client()
    expected = 2 if lmtp and stage in ("DATA", "BODY", "DOT") else 1
    assert codes(client.send(ham, ["a", "b"])) == [451] * expected
    assert not hop.received
    hop.behave()
    assert codes(client.send(ham)) == [250]
    assert len(hop.received) == 1


@pytest.mark.parametrize("stage", ["CONNECT", "RCPT", "DATA"])
def test_a_silent_next_hop_defers(proxy, hop, stage):
    hop.on(stage, Fault.STALL)
    assert codes(proxy(hop.url, relay_timeout=0.2).client().send(ham)) == [451]


def test_a_next_hop_that_is_slow_to_store_gets_one_copy(proxy, hop):
    hop.script = lambda stage, text: time.sleep(1.5) if stage == "DOT" else None
    assert codes(proxy(hop.url, relay_timeout=1).client().send(ham)) == [250]
    assert len(hop.received) == 1


def test_with_the_next_hop_down_no_pipelined_command_gets_a_5xx(proxy, new_hop, tmp_path):
    client = proxy(f"lmtp://{tmp_path}/hop").client()
    assert b"SMTPUTF8" in client.offers, "a client would bounce mail that needs it"
    assert codes(map(client.command, ENVELOPE)) == [451] * 3
    new_hop(lmtp=True, path=tmp_path / "hop")
    assert codes(client.send(ham)) == [250]


def test_a_bug_of_ours_defers_for_each_recipient(proxy, hop, monkeypatch):
    client = proxy(hop.url, lmtp=True).client()
    with monkeypatch.context() as patch:
        patch.setattr(relay, "on_the_wire", failing)
        assert codes(client.send(ham, ["a", "b", "a", "c"])) == [451] * 4
    assert codes(client.send(ham)) == [250]
    assert len(hop.received) == 1


def test_a_next_hop_cut_between_replies_defers_only_the_rest(proxy, new_hop):
    hop = new_hop(lmtp=True)
    hop.on("DOT", Fault.DROP, containing=b"b")
    assert codes(proxy(hop.url, lmtp=True).client().send(ham, ["a", "b", "c"])) == [250, 451, 451]


def test_a_message_is_never_sent_twice(proxy, hop):
    hop.on("DOT", Fault.KEEP_AND_DROP)
    assert codes(proxy(hop.url).client().send(ham)) == [451]
    assert len(hop.received) == 1


def test_a_stray_250_is_not_taken_for_the_answer_to_the_dot(proxy, hop):
    hop.script = lambda stage, text: {"DATA": b"354 go\r\n250 stray", "DOT": b"554 no"}.get(stage)
    assert codes(proxy(hop.url).client().send(ham)) == [451]


@pytest.mark.parametrize("stage", ["MAIL", "DATA"])
@pytest.mark.parametrize("fault", [Fault.DROP, b"421 4.4.2 timeout"])
def test_a_next_hop_that_tired_of_waiting_is_told_again(proxy, hop, stage, fault):
    client, once = proxy(hop.url).client(), {stage: fault}
    hop.script = lambda now, text: once.pop(now, None)
    client.command("XFORWARD NAME=client")
    assert codes(client.send(ham, ["a", "b"])) == [250]
    assert [received.recipients for received in hop.received] == [[b"a", b"b"]]
    assert hop.commands[-5] == b"XFORWARD NAME=client"


@pytest.mark.parametrize(("on_error", "code"), [("pass", 250), ("defer", 451)])
def test_unscored_mail_is_passed_or_deferred(proxy, hop, on_error, code):
    door = proxy(hop.url, on_error=on_error)
    door.screener.scorer.score = failing
    assert codes(door.client().send(crlf(forged(HAM)))) == [code]
    assert hop.messages == ([b"X-Hamwise: unscored\r\n" + ham] if code == 250 else [])
    assert door.seen[0].error


def test_too_large_a_message_is_refused_for_each_recipient(proxy, hop):
    client = proxy(hop.url, lmtp=True, max_message_bytes=len(ham)).client()
    assert codes([client.command(f"MAIL FROM:<s> SIZE={len(ham) + 1}")]) == [552]
    assert codes(client.send(b"x" + ham, ["a", "b", "a", "c"])) == [552] * 4
    assert codes(client.send(ham)) == [250]
    assert len(hop.received) == 1


def test_recipients_are_limited(proxy, hop, monkeypatch):
    monkeypatch.setattr(session, "MAX_RECIPIENTS", 2)
    assert codes(proxy(hop.url).client().send(ham, ["a", "b", "c"])) == [452]


def test_connections_are_limited(proxy, hop):
    door = proxy(hop.url, max_connections=1)
    first = door.client()
    with connect(door.address) as second:
        assert second.recv(100).startswith(b"421 4.3.2")
    assert codes(first.send(ham)) == [250]


def test_only_listed_networks_may_relay(proxy, hop):
    with connect(proxy(hop.url, allowed_networks=("192.0.2.0/24",)).address) as stranger:
        assert stranger.makefile("rb").read().startswith(b"421 4.7.1")
    assert not hop.commands


def test_a_stalled_client_is_dropped_but_not_one_that_is_sending_or_waiting(proxy, hop):
    door = proxy(hop.url, idle_timeout=1)
    idle, stalled, sending, waiting = (door.client() for _ in range(4))
    for client in stalled, sending, waiting:
        start_message(client)
    hop.script = lambda stage, text: time.sleep(2.2) if not hop.behave() else None
    waiting.socket.sendall(ham + b".\r\n")
    for _ in range(23):
        sending.socket.sendall(b"line\r\n")
        time.sleep(0.1)
    assert codes([idle.reply(), stalled.reply()]) == [421, 421]
    assert codes([sending.command("."), waiting.reply()]) == [250, 250]


def test_a_client_that_trickles_is_dropped(proxy, hop, monkeypatch):
    monkeypatch.setattr(wire, "GRACE_TIMEOUTS", 0)
    client = proxy(hop.url).client()
    start_message(client)
    client.socket.sendall(b"x")
    assert codes([client.reply()]) == [421]


def test_a_slow_message_does_not_hold_up_the_others(proxy, hop):
    door = proxy(hop.url)
    hop.on("DOT", Fault.STALL, containing=b"a")
    slow = door.client()
    start_message(slow)
    slow.socket.sendall(ham + b".\r\n")
    assert codes(door.client().send(ham, ["b"])) == [250]


def test_closing_drops_idle_clients_and_finishes_the_mail_in_flight(proxy, hop):
    door = proxy(hop.url)
    idle, busy = door.client(), door.client()
    start_message(busy)
    closed = door.shut()
    assert codes([idle.reply()]) == [421]
    busy.socket.sendall(ham + b".\r\nMAIL FROM:<s>\r\n")
    assert codes([busy.reply(), busy.reply()]) == [250, 421]
    closed.result(30)


@pytest.mark.parametrize(("seconds", "connections"), [(60, 1), (-1, 3)])
def test_a_connection_to_the_next_hop_is_reused_until_it_is_old(
    proxy, hop, monkeypatch, seconds, connections
):
    monkeypatch.setattr(relay, "KEEP_SECONDS", 60)
    monkeypatch.setattr(relay, "REUSE_SECONDS", seconds)
    client = proxy(hop.url).client()
    assert codes(client.send(ham) + client.send(ham)) == [250, 250]
    assert sum(command.startswith(b"EHLO") for command in hop.commands) == connections


def test_a_reload_changes_the_next_hop_between_messages(proxy, new_hop):
    old, new = new_hop(), new_hop()
    door = proxy(old.url)
    client = door.client()
    start_message(client)
    door.screener.reload(dataclasses.replace(door.screener.settings, relay=new.url))
    assert codes([client.command(ham + b"."), *client.send(ham)]) == [250, 250]
    assert (len(old.received), len(new.received)) == (1, 1)


@pytest.mark.parametrize("lmtp", [False, True], ids=["smtp", "lmtp"])
def test_dropped_connections_leave_nothing_behind(proxy, hop, lmtp, monkeypatch, caplog):
    monkeypatch.setattr(relay, "KEEP_SECONDS", 0.1)
    door = proxy(hop.url, lmtp)
    hop.on("DOT", Fault.STALL)
    steps = [b"LHLO c" if lmtp else b"EHLO c", b"MAIL FROM:<s>", b"RCPT TO:<a>", b"DATA"]

    def held():
        return len(asyncio.all_tasks(door.loop)), len(door.connections), psutil.Process().num_fds()

    baseline = held()
    for number in range(1000):
        with connect(door.address) as client:
            stage = number % 7
            client.recv(1000)
            for step in steps[:stage]:
                client.sendall(step + b"\r\n")
                client.recv(1000)
            client.sendall({5: ham, 6: ham + b".\r\n"}.get(stage, b""))
            if number % 2:  # a reset, in place of an orderly close
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1" + bytes(7))
    wait_until(lambda: all(now <= then for now, then in zip(held(), baseline, strict=True)))
    assert not hop.received and not caplog.records


def test_a_maildir_gets_one_synced_copy_before_the_250(proxy, tmp_path, monkeypatch):
    client = proxy(tmp_path / "a" / "Maildir", lmtp=True, unix=True).client()
    synced = []
    monkeypatch.setattr("os.fsync", lambda fd: synced.append(os.fstat(fd).st_ino))
    assert codes(client.send(crlf(SPAM), ["a", "b"])) == [250, 250]
    [path] = tmp_path.glob("a/Maildir/*/*")
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino] and path.parent.name == "new"
    stored = path.read_bytes()
    assert untagged(stored) == SPAM
    assert path.name.endswith(f",S={len(stored)},W={len(crlf(stored))}")


@pytest.mark.parametrize(
    "step", ["os.fsync", "os.rename", "milter.mailboxes.maildir.writing.sync_folder"]
)
def test_a_full_disk_defers_and_leaves_no_file(proxy, tmp_path, monkeypatch, step):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    client = proxy(tmp_path).client()
    monkeypatch.setattr(step, full)
    assert codes(client.send(ham)) == [451]
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize("target", ["", "localhost:25", "/dev/null/Maildir"])
def test_a_bad_relay_stops_the_start(proxy, target):
    with pytest.raises(SettingsError, match="relay"):
        proxy(target)


def test_what_root_delivers_belongs_to_the_owner_of_the_maildir(tmp_path):
    need_root()
    writing.create(tmp_path)
    os.chown(tmp_path / "tmp", 1234, 1234)
    assert writing.deliver(tmp_path, HAM).stat().st_uid == 1234
