"""The milter's state machine, without sockets."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.filtering.tagging import Outcome
from milter.servers.milter.session import Mail, Session
from milter.servers.milter.wire import ProtocolError
from tests.fuzz.invariants import check_milter, facts
from tests.support.clients import Milter, crlf, frame, milter_events
from tests.support.doors import HAM, forged

CONTINUE = frame(b"c")
OURS = Outcome(None, "deliver", [("A", "1"), ("B", "2")], "")


def offer(version, actions, flags):
    return frame(b"O", struct.pack(">III", version, actions, flags))


def started(options=Milter.OFFER, max_bytes=1 << 20):
    session = Session(max_bytes)
    session.feed(options)
    session.answer = session.next_event()
    return session


def play(session, events):
    session.feed(b"".join(frame(*event) for event in events))
    return list(iter(session.next_event, None))


def edit(command, index, name, value):
    return frame(command, struct.pack(">I", index) + name + b"\0" + value + b"\0")


def test_it_asks_only_for_what_was_offered():
    assert started().answer == offer(6, 0x31, 0x1FF3C0)
    assert started(offer(2, 0x1F, 0x7F)).answer == offer(2, 0x11, 0x40)


def test_only_the_end_of_a_message_is_answered():
    events = milter_events(HAM, ["a@example.org", "b@example.org"], macros={b"i": b"4F2A"})
    [mail] = play(started(), events)
    assert (mail.content.getvalue(), mail.queue_id) == (crlf(HAM), "4F2A")
    assert mail.recipients == ["a@example.org", "b@example.org"]


def test_an_old_mta_gets_every_reply_and_supplies_the_space():
    session = started(offer(2, 0x1F, 0x7F))
    events = [(b"D", b"C"), (b"M", b"<>\0"), (b"L", b"A\0b\0"), (b"B", b"c"), (b"E", b"d")]
    *replies, mail = play(session, events)
    assert (replies, mail.content.getvalue()) == ([CONTINUE] * 3, b"A: b\r\n\r\ncd")
    edits = edit(b"i", 0, b"B", b"2") + edit(b"i", 0, b"A", b"1")
    assert session.conclude(mail, OURS) == edits + CONTINUE


def test_forgeries_are_deleted_last_first_even_past_the_size_limit():
    session = started(max_bytes=10)
    [mail] = play(session, milter_events(forged(HAM)))
    assert len(mail.content.getvalue()) < 100
    deletions = [(3, b"x-spam-flag"), (2, b"x-spam-flag"), (1, b"x-spam-flag")]
    deletions += [(1, b"x-spam-status"), (1, b"x-hamwise")]
    edits = b"".join(edit(b"m", index, name, b"") for index, name in deletions)
    assert session.conclude(mail, OURS._replace(headers=[])) == edits + CONTINUE


def test_a_flood_of_forgeries_is_refused():
    assert isinstance(play(started(), milter_events(b"X-Spam: y\n" * 1000 + HAM))[0], Mail)
    assert b"552 5.3.4" in play(started(), milter_events(b"X-Spam: y\n" * 1001 + HAM))[0]


@pytest.mark.parametrize("ending", [[(b"A", b"")], [(b"K", b"")], []])
def test_nothing_outlives_a_message_cut_off_at_any_stage(ending):
    first = milter_events(
        forged(HAM), ["x@example.org"], macros={b"{auth_authen}": b"x", b"i": b"1"}
    )
    for stage in range(len(first)):
        [mail] = play(started(), first[:stage] + ending + milter_events(HAM))
        assert facts(mail) == facts(*play(started(), milter_events(HAM)))


def test_a_login_holds_for_one_message():
    session = started()
    [first] = play(session, milter_events(HAM, macros={b"{auth_authen}": b"user"}))
    [second] = play(session, milter_events(HAM))
    assert (first.login, second.login) == ("user", "")


def test_eight_bit_bytes_anywhere():
    odd = bytes(range(1, 256))
    events = [(b"D", b"Ci\0" + odd), (b"C", odd), (b"H", odd), (b"M", odd), (b"R", odd)]
    [mail] = play(started(), [*events, (b"L", b"Subject\0" + odd + b"\0"), (b"E", b"")])
    assert mail.subject == odd


@pytest.mark.parametrize(
    "data",
    [b"EHLO example.org\r\n", bytes(5), frame(b"M"), offer(6, 0, 0), Milter.OFFER + frame(b"?")],
)
def test_a_peer_that_is_no_mta_is_refused(data):
    session = Session(1000)
    session.feed(data)
    with pytest.raises(ProtocolError):
        list(iter(session.next_event, None))


FRAMES = st.builds(frame, st.sampled_from([bytes([c]) for c in b"ABCDEHKLMNOQRTU"]), st.binary())


@given(st.lists(FRAMES | st.binary(max_size=6)).map(b"".join), st.integers(1, 9))
def test_the_replies_do_not_depend_on_how_the_bytes_arrive(data, step):
    check_milter(Milter.OFFER + data, step)
